/* The command line. The C program and the Python package share it, and differ in how they run a script. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *name, *value;
} Setting;

/* A command whose target needs Python. Its settings are valid, and the first is the verb. */
typedef struct {
    const Setting *settings;
    size_t setting_count;
    char **target; /* the script or "-m", then its arguments; ends in NULL. Empty for an editor */
} ScriptCommand;

typedef int ScriptRunner(const ScriptCommand *command, void *context);

/* Returns the exit status. */
int command_main(int argc, char **argv, ScriptRunner *run_script, void *context);
