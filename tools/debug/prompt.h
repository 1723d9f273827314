/* Where commands come from: first the options, then a terminal with line editing, or a pipe. */
#pragma once

#include "support/util.h"

#define PROMPT_TEXT "(tilesim) "

typedef struct Prompt Prompt;

/* The `index`th word that could stand first on the line, or later on it; NULL after the last. */
typedef const char *Completer(void *context, bool is_first, size_t index);

/* `commands` has one on each line, or is NULL. NULL if memory ran out. */
Prompt *prompt_create(const char *commands, Completer *complete, void *context);
void prompt_free(Prompt *prompt);
/* Whether some of those are left. */
bool prompt_has_given_commands(const Prompt *prompt);
/* The next line, which lasts until the next call; NULL at the end of the input. */
const char *prompt_read(Prompt *prompt, bool *was_typed);

/* Between these two, Ctrl-C at the terminal is noted and does not reach the host. */
void prompt_catch_interrupts(Prompt *prompt);
void prompt_release_interrupts(Prompt *prompt);
bool prompt_take_interrupt(void);
