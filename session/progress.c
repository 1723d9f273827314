#include "session/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUIET_SECONDS 1.0
#define REDRAW_SECONDS 0.25

/* The host may be in the middle of a line, such as a progress bar of its own, so ours must not wrap. */
#define SAVE_CURSOR_AND_CLIP "\0337\033[?7l"
#define UNCLIP_AND_RESTORE_CURSOR "\033[?7h\0338"
#define ERASE_TO_END "\033[K"

/* 0 unless the line is on the screen. A launch does all its writing on the thread that made it. */
static _Thread_local double shown_at;

static bool can_redraw(void) {
    const char *terminal = getenv("TERM");
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0) &&
           (foreground < 0 || foreground == getpgrp());
}

void progress_show(const char *kernel, double share, double seconds) {
    if (seconds < QUIET_SECONDS || seconds < shown_at + REDRAW_SECONDS || !can_redraw())
        return;
    shown_at = seconds;
    fprintf(stderr,
            SAVE_CURSOR_AND_CLIP
            "[tilesim: %.40s, %d%% of programs started, %d s]" ERASE_TO_END UNCLIP_AND_RESTORE_CURSOR,
            kernel, (int)(100 * share), (int)seconds);
}

void progress_clear(void) {
    if (shown_at > 0)
        fputs(ERASE_TO_END, stderr);
    shown_at = 0;
}
