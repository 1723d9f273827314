/* The line on a terminal that says how far a long launch has come. */
#pragma once

/* `share` of the programs have started. It writes after the cursor and leaves the cursor there. */
void progress_show(const char *kernel, double share, double seconds);
/* Call it before any other output. It does nothing unless this thread has shown the line. */
void progress_clear(void);
