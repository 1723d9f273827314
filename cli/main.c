/* The C program. It needs Python only for a script, which it hands to `python -m tilesim`. */
#include "cli/command.h"
#include "include/tilesim.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define START_PYTHON_SIDE                                                                                    \
    "import importlib.util, runpy, sys\n"                                                                    \
    "if getattr(importlib.util.find_spec('tilesim'), 'origin', None):\n"                                     \
    "    runpy.run_module('tilesim', run_name='__main__')\n"                                                 \
    "print('error[usage]: a script needs the Python package: `pip install` tilesim into',\n"                 \
    "      sys.executable, file=sys.stderr)\n"                                                               \
    "sys.exit(2)\n"

static int hand_to_python(const ScriptCommand *command, void *context) {
    (void)command;
    char **argv = context;
    size_t count = 0;
    while (argv[count])
        count++;
    char **words = calloc(count + 3, sizeof *words);
    if (words) {
        words[0] = "python3";
        words[1] = "-c";
        words[2] = START_PYTHON_SIDE;
        for (size_t i = 1; i < count; i++)
            words[2 + i] = argv[i];
        execvp(words[0], words);
    }
    perror("error[usage]: a script needs python3");
    free(words);
    return TILESIM_BAD_INPUT;
}

int main(int argc, char **argv) { return command_main(argc, argv, hand_to_python, argv); }
