/* The verbs and options of the command line, and their help. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    const char *name, *summary, *examples;
} VerbInfo;

typedef enum {
    FOR_SESSION,
    FOR_FILE, /* these two make no sense for a script */
    FOR_LAUNCH,
    FOR_SCRIPT, /* Python's side takes it */
    FOR_EDITOR  /* likewise, and it stands in place of a target */
} OptionUse;

typedef struct {
    const char *name, *short_name;
    const char *value; /* what the help calls it; NULL for a flag */
    const char *verbs; /* those that take it; NULL for all */
    OptionUse use;
    const char *help;
} OptionInfo;

/* Both return NULL if there is none. */
const VerbInfo *find_verb(const char *name);
/* `spelling` has its dashes and may go on with "=VALUE". With a NULL verb, any verb's option is found. */
const OptionInfo *find_option(const VerbInfo *verb, const char *spelling);
void print_usage(FILE *out);
void print_verb_help(FILE *out, const VerbInfo *verb);
