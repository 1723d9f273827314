#include "cli/command.h"

#include "cli/usage.h"
#include "include/tilesim.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const VerbInfo *verb;
    Setting *settings;
    const OptionInfo **options; /* of each setting; NULL for the verb */
    size_t count;
    char **target;
    bool is_script, wants_help;
} Command;

static int bad_usage(const VerbInfo *verb, const char *format, ...) __attribute__((format(printf, 2, 3)));

static int bad_usage(const VerbInfo *verb, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("error[usage]: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\n   see `tilesim %s%s--help`\n", verb ? verb->name : "", verb ? " " : "");
    return TILESIM_BAD_INPUT;
}

/* Prints and frees the error, if there is one. */
static int settle(TilesimError *error) {
    const bool has_quit = strcmp(tilesim_error_kind(error), "quit") == 0; /* the debugger */
    const int status = has_quit ? 0 : (int)tilesim_error_status(error);
    fflush(stdout);
    fputs(has_quit ? "" : tilesim_error_text(error), stderr);
    tilesim_error_free(error);
    return status;
}

static bool is_word(const char *text, const char *word) { return strcmp(text, word) == 0; }
static bool asks_for_help(const char *text) { return is_word(text, "--help") || is_word(text, "-h"); }

static bool has_suffix(const char *text, const char *suffix) {
    return strlen(text) > strlen(suffix) && is_word(text + strlen(text) - strlen(suffix), suffix);
}

static bool is_script(const char *target) { return is_word(target, "-m") || has_suffix(target, ".py"); }

static bool is_a_program(const char *target) {
    return (is_word(target, "python") || is_word(target, "python3") || is_word(target, "pytest")) &&
           access(target, F_OK) != 0;
}

/* Reads the option at `*at`, and leaves `*at` on its last word. */
static int parse_option(Command *command, char ***at) {
    const char *word = **at, *equals = strchr(word, '=');
    const OptionInfo *option = find_option(command->verb, word);
    if (!option)
        return bad_usage(command->verb,
                         find_option(NULL, word) ? "`%s` does not take %s" : "`%s` has no option %s",
                         command->verb->name, word);
    if (option->value && !equals && !(*at)[1])
        return bad_usage(command->verb, "%s needs a value: %s", word, option->value);
    command->options[command->count] = option;
    command->settings[command->count++] = (Setting){option->name, equals          ? equals + 1
                                                                  : option->value ? *++*at
                                                                                  : "true"};
    return 0;
}

static int parse_words(Command *command, char **at) {
    for (; *at && !command->is_script; at++) {
        int status = 0;
        if (asks_for_help(*at))
            command->wants_help = true;
        else if ((*at)[0] == '-' && !is_word(*at, "-m"))
            status = parse_option(command, &at);
        else if (!command->target && is_a_program(*at))
            status =
                bad_usage(command->verb,
                          "the target is a script, or a module as in `-m pytest`, not the program `%s`", *at);
        else if (command->target)
            status =
                bad_usage(command->verb, "there is one target too many: %s, after %s", *at, *command->target);
        else
            command->is_script = is_script(*(command->target = at));
        if (status)
            return status;
    }
    return 0;
}

static bool has_setting(const Command *command, const char *name) {
    for (size_t i = 0; i < command->count; i++)
        if (is_word(command->settings[i].name, name))
            return true;
    return false;
}

static bool is_for_editor(const Command *command) {
    for (size_t i = 1; i < command->count; i++)
        if (command->options[i]->use == FOR_EDITOR)
            return true;
    return false;
}

static int set_options(const Command *command, TilesimSession *session) {
    int status = 0;
    for (size_t i = 0; !status && i < command->count; i++) {
        const Setting *setting = &command->settings[i];
        const OptionUse use = command->options[i] ? command->options[i]->use : FOR_SESSION;
        if (command->is_script && (use == FOR_FILE || use == FOR_LAUNCH))
            return bad_usage(command->verb, "--%s is for a case or a .ttir file, not for a script",
                             setting->name);
        if (!command->is_script && use == FOR_SCRIPT)
            return bad_usage(command->verb, "--%s is for a script, not for a case or a .ttir file",
                             setting->name);
        if (use == FOR_SESSION || use == FOR_FILE)
            status = settle(tilesim_session_set(session, setting->name, setting->value));
    }
    return status;
}

static int set_grid(const Command *command, TilesimLaunch *launch, const char *text) {
    int64_t sides[] = {1, 1, 1};
    const char *at = text;
    for (size_t axis = 0; axis < 3; axis++) {
        char *end;
        sides[axis] = strtoll(at, &end, 10);
        if (end != at && !*end)
            return settle(tilesim_launch_set_grid(launch, sides[0], sides[1], sides[2]));
        if (end == at || (*end != ',' && *end != 'x'))
            break;
        at = end + 1;
    }
    return bad_usage(command->verb, "--grid wants one to three whole numbers, such as 8,4, not `%s`", text);
}

static int set_argument(const Command *command, TilesimLaunch *launch, const char *text) {
    const char *equals = strchr(text, '=');
    if (!equals)
        return bad_usage(command->verb, "--arg wants NAME=VALUE, not `%s`", text);
    char name[256];
    snprintf(name, sizeof name, "%.*s", (int)(equals - text), text);
    return settle(tilesim_launch_set_text(launch, name, equals + 1));
}

static volatile sig_atomic_t was_interrupted;

static void note_interrupt(int signal_number) {
    (void)signal_number;
    was_interrupted = 1;
}

static bool take_interrupt(void *context) {
    (void)context;
    const bool answer = was_interrupted;
    was_interrupted = 0;
    return answer;
}

static int run_file(const Command *command, TilesimSession *session, const char *path) {
    TilesimLaunch *launch;
    int status = settle(tilesim_launch_read(session, path, &launch));
    for (size_t i = 1; !status && i < command->count; i++)
        if (command->options[i]->use == FOR_LAUNCH)
            status = (is_word(command->settings[i].name, "grid") ? set_grid : set_argument)(
                command, launch, command->settings[i].value);
    /* Ctrl-C now stops the kernel and says where it was. */
    struct sigaction previous;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt}, &previous);
    if (!status)
        status = settle(tilesim_launch_run(launch));
    sigaction(SIGINT, &previous, NULL);
    tilesim_launch_free(launch);
    return take_interrupt(NULL) ? TILESIM_INTERRUPTED : status;
}

static int is_case(const struct dirent *entry) { return has_suffix(entry->d_name, ".safetensors"); }

static int run_folder(const Command *command, TilesimSession *session, struct dirent **entries, int count) {
    int worst = count ? 0 : bad_usage(command->verb, "the folder %s has no cases", *command->target);
    for (size_t i = 1; !worst && i < command->count; i++)
        if (command->options[i]->use != FOR_SESSION && !is_word(command->settings[i].name, "optimized"))
            worst =
                bad_usage(command->verb, "--%s is for one case, not for a folder", command->settings[i].name);
    const bool is_usable = !worst;
    for (int i = 0; i < count; i++) {
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", *command->target, entries[i]->d_name);
        const int status = is_usable && worst != TILESIM_INTERRUPTED ? run_file(command, session, path) : 0;
        worst = status > worst ? status : worst;
        free(entries[i]);
    }
    free(entries);
    return worst;
}

static int run_files(const Command *command, TilesimSession *session) {
    struct dirent **entries;
    const int count = scandir(*command->target, &entries, is_case, alphasort);
    tilesim_session_set_host(session, NULL, NULL, take_interrupt, NULL);
    int status = count < 0 ? run_file(command, session, *command->target)
                           : run_folder(command, session, entries, count);
    if (status != TILESIM_BAD_INPUT) {
        const int finished = settle(tilesim_session_finish(session));
        status = finished ? finished : status;
    }
    return status ? status : (int)tilesim_session_status(session);
}

static int run_verb(Command *command, char **words, ScriptRunner *run_script, void *context) {
    command->settings[command->count++] = (Setting){"verb", command->verb->name};
    int status = parse_words(command, words);
    if (status)
        return status;
    if (command->wants_help) {
        print_verb_help(stdout, command->verb);
        return 0;
    }
    if (is_for_editor(command))
        return command->target
                   ? bad_usage(command->verb, "--dap and --vsix take no target; the editor names it")
                   : run_script(&(ScriptCommand){command->settings, command->count, (char *[]){NULL}},
                                context);
    if (!command->target)
        return bad_usage(command->verb,
                         "`%s` needs a target: script.py, -m MODULE, a case file or a .ttir file",
                         command->verb->name);
    if (is_word(*command->target, "-m") && !command->target[1])
        return bad_usage(command->verb, "-m needs a module");
    if (is_word(command->verb->name, "record") && !has_setting(command, "output"))
        return bad_usage(command->verb, "`record` needs -o FOLDER%s",
                         command->is_script ? ", before the script" : "");
    TilesimSession *session = tilesim_session_create();
    status = session ? set_options(command, session) : bad_usage(NULL, "out of memory");
    if (!status && command->is_script)
        status = run_script(&(ScriptCommand){command->settings, command->count, command->target}, context);
    else if (!status)
        status = run_files(command, session);
    tilesim_session_free(session);
    return status;
}

static int dispatch(int argc, char **argv, ScriptRunner *run_script, void *context) {
    if (argc > 2 && is_word(argv[1], "help") && find_verb(argv[2]) && !is_word(argv[2], "learn")) {
        print_verb_help(stdout, find_verb(argv[2]));
        return 0;
    }
    if (argc < 2 || asks_for_help(argv[1]) || is_word(argv[1], "help")) {
        print_usage(argc < 2 ? stderr : stdout);
        return argc < 2 ? TILESIM_BAD_INPUT : 0;
    }
    if (is_word(argv[1], "--version")) {
        char gpu[300];
        const bool has_gpu = tilesim_gpu_name(gpu, sizeof gpu);
        printf("tilesim %s\nvector tier: %s\nGPU: %s%s\n", tilesim_version(), tilesim_vector_tier(),
               has_gpu ? "" : "none, as ", gpu);
        return 0;
    }
    if (is_word(argv[1], "learn"))
        return run_script(&(ScriptCommand){&(Setting){"verb", "learn"}, 1, argv + 1}, context);
    Command command = {.verb = find_verb(argv[1])};
    if (!command.verb)
        return bad_usage(NULL, "`%s` is not a verb; the verb comes first, as in `tilesim run script.py`",
                         argv[1]);
    command.settings = calloc((size_t)argc, sizeof(Setting));
    command.options = calloc((size_t)argc, sizeof(OptionInfo *));
    const int status = command.settings && command.options ? run_verb(&command, argv + 2, run_script, context)
                                                           : bad_usage(NULL, "out of memory");
    free(command.settings);
    free(command.options);
    return status;
}

int command_main(int argc, char **argv, ScriptRunner *run_script, void *context) {
    const int status = dispatch(argc, argv, run_script, context);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fprintf(stderr, "error[file]: cannot write to standard output: %s\n", strerror(errno));
    return TILESIM_BAD_INPUT;
}
