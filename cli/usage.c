#include "cli/usage.h"

#include <string.h>

static const VerbInfo VERBS[] = {
    {"run", "Runs kernels on the CPU.",
     "  tilesim run train.py --epochs 1\n"
     "  tilesim run -m pytest tests/\n"
     "  tilesim run launch.safetensors -o result.safetensors\n"
     "  tilesim run copy.ttir --grid 4 --arg x=x.npy --arg out=zeros:1000 --arg count=1000 -o results/\n"},
    {"check", "Runs them under the sanitizer, which finds their bugs.",
     "  tilesim check train.py\n"
     "  tilesim check --json findings.json -m pytest tests/\n"
     "  tilesim check --programs -2: --kernel attention_kernel large_run.py\n"},
    {"debug", "Steps through them. Commands come from the terminal or standard input.",
     "  tilesim debug softmax.py\n"
     "  tilesim debug -ex 'break softmax.py:12 program 3' -ex continue launch.safetensors\n"},
    {"trace", "Writes one self-contained page that shows the run.",
     "  tilesim trace -o run.html matmul.py\n"},
    {"record", "Saves each launch as a case: from the GPU if there is one, else from the CPU.",
     "  tilesim record -o cases/ --kernel attention_kernel train.py\n"},
    {"diff", "Judges GPU results against the CPU reference, element by element.",
     "  tilesim diff cases/0000-attention_kernel.safetensors\n"
     "  tilesim diff --locate train.py\n"},
    {"profile", "Counts the sectors and bank conflicts of each line, on a model of the GPU.",
     "  tilesim profile transpose.py\n"},
    {"emit", "Prints each kernel as block IR or as CUDA C.", "  tilesim emit --cuda launch.safetensors\n"},
    {"learn", "Fifteen exercises in block programming. It takes no target.", ""},
    {0},
};

static const OptionInfo OPTIONS[] = {
    {"output", "-o", "PATH", "run", FOR_FILE, "write a case (PATH.safetensors), or .npy files into a folder"},
    {"output", "-o", "FILE", "emit", FOR_FILE, "write to a file"},
    {"output", "-o", "PATH", "check", FOR_SESSION,
     "save each launch with a new finding as a case in this folder"},
    {"ignore", NULL, "KINDS", "check debug trace", FOR_SESSION,
     "do not report these kinds, such as nan,race"},
    {"include", NULL, "KINDS", "check debug trace", FOR_SESSION,
     "also report these kinds, which are off by default; or all"},
    {"baseline", NULL, "FILE", "check trace", FOR_SESSION,
     "pass the findings that are in this earlier --json report"},
    {"strict", NULL, NULL, "run check debug trace diff", FOR_SESSION, "fail on warnings too"},
    {"coverage", NULL, NULL, "check", FOR_SESSION,
     "list the lines that never ran, and the masks that were never false"},
    {"sarif", NULL, "FILE", "check", FOR_SESSION, "also write the findings as SARIF, for code review"},
    {"ir", NULL, NULL, "emit", FOR_SESSION, "the block IR, inlined and simplified (the default)"},
    {"cuda", NULL, NULL, "emit", FOR_SESSION, "the CUDA C that --gpu runs"},
    {"execute", "-ex", "COMMAND", "debug", FOR_SESSION, "run this debugger command first; may be repeated"},
    {"launch", NULL, "N", "debug", FOR_SESSION, "start at the Nth launch (of --kernel), counting from 1"},
    {"dap", NULL, NULL, "debug", FOR_EDITOR,
     "no target: serve the Debug Adapter Protocol on the standard streams"},
    {"vsix", NULL, "FILE", "debug", FOR_EDITOR, "no target: write the extension for VS Code"},
    {"output", "-o", "FILE", "trace", FOR_SESSION, "the page (default: trace.html)"},
    {"output", "-o", "FOLDER", "record", FOR_SESSION, "where the cases go"},
    {"max-cases", NULL, "N", "record", FOR_SESSION, "save only the first N launches of each kernel"},
    {"max-mib", NULL, "N", "record", FOR_SESSION, "skip launches whose tensors are larger (default: 1024)"},
    {"exact", NULL, NULL, "diff", FOR_SESSION, "demand equal bits, NaN payloads aside"},
    {"atol", NULL, "X", "diff", FOR_SESSION, "allow X + rtol * |reference| instead of the derived allowance"},
    {"rtol", NULL, "X", "diff", FOR_SESSION, "see --atol"},
    {"locate", NULL, NULL, "diff", FOR_SESSION, "name the first line where the GPU leaves the reference"},
    {"against", NULL, "FOLDER", "diff", FOR_SESSION,
     "judge the results that `record` saved there, on today's kernels"},
    {"gpu", NULL, NULL, "run diff", FOR_SESSION, "run on the GPU, with tilesim's own code generator"},
    {"ptx", NULL, "COMPILER", "run record diff trace", FOR_SESSION,
     "run the PTX that triton or tilesim compiles, on a model of the GPU"},
    {"target", NULL, "GPU", NULL, FOR_SESSION, "t4, a100, rtx3090, l4, h100 (the default) or sm_NN"},
    {"numerics", NULL, "MODE", NULL, FOR_SESSION,
     "how dots round: default, hardware (tensor cores, bit for bit) or ieee"},
    {"threads", NULL, "N", NULL, FOR_SESSION, "how many to use; 1 makes every kernel repeatable"},
    {"kernel", NULL, "NAME", NULL, FOR_SESSION, "apply the verb to this kernel alone; others just run"},
    {"programs", NULL, "RANGE", NULL, FOR_SESSION, "run only these programs, x fastest: 3, 0:4, 0-3 or -2:"},
    {"timeout", NULL, "SECONDS", NULL, FOR_SESSION, "stop a launch that takes longer, and say where it was"},
    {"json", NULL, "FILE", NULL, FOR_SESSION, "also write what was found as JSON"},
    {"disable", NULL, "LIST", NULL, FOR_SESSION,
     "turn fast paths off: all, or some of avx512, avx2, neon, structure, fusion,\n"
     "                         borrowing, reuse, combiners, runs, prefetch, pieces, packs, screening,\n"
     "                         order, tiles, ir-cache, direct-ops"},
    {"benchmarks", NULL, NULL, NULL, FOR_SCRIPT,
     "script: really run do_bench, perf_report and autotune's timing"},
    {"watch", NULL, NULL, "run check trace profile", FOR_SCRIPT,
     "script: run again whenever a file is saved"},
    {"optimized", NULL, NULL, NULL, FOR_FILE, "case: take the IR that Triton's passes have optimized"},
    {"grid", NULL, "X[,Y[,Z]]", NULL, FOR_LAUNCH, ".ttir: how many programs to launch"},
    {"arg", NULL, "NAME=VALUE", NULL, FOR_LAUNCH,
     ".ttir: a number, a .npy file, or a generator such as randn:128x64"},
    {0},
};

const VerbInfo *find_verb(const char *name) {
    for (const VerbInfo *verb = VERBS; verb->name; verb++)
        if (strcmp(verb->name, name) == 0)
            return verb;
    return NULL;
}

static bool takes(const VerbInfo *verb, const OptionInfo *option) {
    return !verb || !option->verbs || strstr(option->verbs, verb->name);
}

const OptionInfo *find_option(const VerbInfo *verb, const char *spelling) {
    const size_t length = strcspn(spelling, "=");
    for (const OptionInfo *option = OPTIONS; option->name; option++) {
        const bool is_long = length == 2 + strlen(option->name) && spelling[1] == '-' &&
                             strncmp(spelling + 2, option->name, length - 2) == 0;
        const bool is_short = option->short_name && length == strlen(option->short_name) &&
                              strncmp(spelling, option->short_name, length) == 0;
        if ((is_long || is_short) && takes(verb, option))
            return option;
    }
    return NULL;
}

#define TARGETS                                                                                              \
    "TARGET is script.py, -m MODULE, a case, a folder of cases or a .ttir file.\n"                           \
    "All that follows a script or a module is passed to it, so options go before those.\n"

void print_usage(FILE *out) {
    fputs("usage: tilesim VERB [options] TARGET [arguments of the target]\n\n"
          "Runs Triton kernels without a GPU.\n\n",
          out);
    for (const VerbInfo *verb = VERBS; verb->name; verb++)
        fprintf(out, "  %-7s %s\n", verb->name, verb->summary);
    fputs("\n" TARGETS
          "\n`tilesim VERB --help` lists a verb's options, and `tilesim --version` what this machine has.\n"
          "Exit status: 0 all well; 1 a finding, a difference or a fault; 2 bad usage or input.\n",
          out);
}

void print_verb_help(FILE *out, const VerbInfo *verb) {
    fprintf(out, "usage: tilesim %s [options] TARGET [arguments of the target]\n\n%s\n" TARGETS "\n",
            verb->name, verb->summary);
    for (const OptionInfo *option = OPTIONS; option->name; option++) {
        char spelling[64];
        snprintf(spelling, sizeof spelling, "%s%s--%s %s", option->short_name ? option->short_name : "",
                 option->short_name ? ", " : "", option->name, option->value ? option->value : "");
        if (takes(verb, option))
            fprintf(out, "  %-22s %s\n", spelling, option->help);
    }
    fprintf(out, "\nExamples:\n%s", verb->examples);
}
