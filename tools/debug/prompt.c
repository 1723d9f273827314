#include "tools/debug/prompt.h"

#include <histedit.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { HISTORY_LINES = 1000, LONGEST_WORD = 128 };

struct Prompt {
    const char *commands;
    Completer *complete;
    void *context;
    char *line;
    size_t capacity;
    bool is_terminal;
    EditLine *editor; /* made when it is first needed, and only if the output is a terminal too */
    History *history;
    struct sigaction hosts_action;
};

/* A signal handler has no other way to say anything. */
static volatile sig_atomic_t was_interrupted;

static void note_interrupt(int signal_number) {
    (void)signal_number;
    was_interrupted = 1;
}

void prompt_catch_interrupts(Prompt *prompt) {
    if (prompt->is_terminal)
        sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt}, &prompt->hosts_action);
}

void prompt_release_interrupts(Prompt *prompt) {
    if (prompt->is_terminal)
        sigaction(SIGINT, &prompt->hosts_action, NULL);
}

bool prompt_take_interrupt(void) {
    if (!was_interrupted)
        return false;
    was_interrupted = 0;
    return true;
}

Prompt *prompt_create(const char *commands, Completer *complete, void *context) {
    Prompt *prompt = malloc(sizeof *prompt);
    if (prompt)
        *prompt = (Prompt){commands ? commands : "", complete, context, .is_terminal = isatty(STDIN_FILENO)};
    return prompt;
}

void prompt_free(Prompt *prompt) {
    if (!prompt)
        return;
    if (prompt->editor)
        el_end(prompt->editor);
    if (prompt->history)
        history_end(prompt->history);
    free(prompt->line);
    free(prompt);
}

/* Tab adds what all the words that fit have in common. */
static unsigned char complete_at_cursor(EditLine *editor, int key) {
    (void)key;
    Prompt *prompt;
    el_get(editor, EL_CLIENTDATA, &prompt);
    const LineInfo *line = el_line(editor);
    const char *start = line->cursor, *word;
    while (start > line->buffer && !strchr(" ([,+-*/<>=", start[-1]))
        start--;
    const size_t typed = (size_t)(line->cursor - start);
    char common[LONGEST_WORD] = "";
    for (size_t i = 0, fitting = 0; (word = prompt->complete(prompt->context, start == line->buffer, i));
         i++) {
        if (strncmp(word, start, typed) != 0)
            continue;
        if (!fitting++)
            snprintf(common, sizeof common, "%s", word + typed);
        size_t shared = 0;
        while (common[shared] > ' ' && common[shared] < 0x7f && common[shared] == word[typed + shared])
            shared++;
        common[shared] = '\0';
    }
    return *common && el_insertstr(editor, common) == 0 ? CC_REFRESH : CC_ERROR;
}

static const char *prompt_text(EditLine *editor) {
    (void)editor;
    return PROMPT_TEXT;
}

static void start_editor(Prompt *prompt) {
    prompt->history = history_init();
    prompt->editor = prompt->history ? el_init("tilesim", stdin, stdout, stderr) : NULL;
    if (!prompt->editor)
        return;
    history(prompt->history, &(HistEvent){0}, H_SETSIZE, HISTORY_LINES);
    history(prompt->history, &(HistEvent){0}, H_SETUNIQUE, 1);
    el_set(prompt->editor, EL_CLIENTDATA, prompt);
    el_set(prompt->editor, EL_PROMPT, prompt_text);
    el_set(prompt->editor, EL_EDITOR, "emacs");
    el_set(prompt->editor, EL_SIGNAL, 1);
    el_set(prompt->editor, EL_HIST, history, prompt->history);
    el_set(prompt->editor, EL_ADDFN, "complete", "Complete a word", complete_at_cursor);
    el_set(prompt->editor, EL_BIND, "^I", "complete", NULL);
    el_set(prompt->editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_source(prompt->editor, NULL);
}

static const char *keep_line(Prompt *prompt, const char *text) {
    free(prompt->line);
    prompt->capacity = 0;
    return prompt->line = strndup(text, strcspn(text, "\r\n"));
}

static const char *read_edited(Prompt *prompt) {
    int length;
    const char *typed = el_gets(prompt->editor, &length);
    if (!typed || !keep_line(prompt, typed))
        return NULL;
    if (*prompt->line)
        history(prompt->history, &(HistEvent){0}, H_ENTER, prompt->line);
    return prompt->line;
}

static const char *read_plain(Prompt *prompt) {
    if (prompt->is_terminal)
        fputs(PROMPT_TEXT, stderr);
    clearerr(stdin);
    if (getline(&prompt->line, &prompt->capacity, stdin) < 0)
        return NULL;
    prompt->line[strcspn(prompt->line, "\r\n")] = '\0';
    return prompt->line;
}

bool prompt_has_given_commands(const Prompt *prompt) { return *prompt->commands; }

const char *prompt_read(Prompt *prompt, bool *was_typed) {
    const char *given = prompt->commands;
    *was_typed = !*given && prompt->is_terminal;
    if (*given) {
        prompt->commands += strcspn(given, "\n");
        prompt->commands += *prompt->commands != '\0';
        return keep_line(prompt, given);
    }
    if (!prompt->history && prompt->is_terminal && isatty(STDOUT_FILENO))
        start_editor(prompt);
    for (;;) {
        fflush(stdout);
        prompt_take_interrupt();
        const char *line = prompt->editor ? read_edited(prompt) : read_plain(prompt);
        if (!line && prompt->is_terminal)
            fputc('\n', stderr);
        if (line || !prompt_take_interrupt())
            return line;
    }
}
