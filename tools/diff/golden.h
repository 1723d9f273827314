/* Results that `record` saved earlier, for a launch that happens again. */
#pragma once

#include "tools/diff/verdict.h"

/* golden_folder.c. The first two return NULL if they fill in `error`. */
typedef struct GoldenFolder GoldenFolder;
GoldenFolder *diff_open_folder(const Options *options, Diagnostic *error);
/* The launch's own case, which no other then gets. */
Launch *diff_take_case(Session *session, GoldenFolder *folder, const Launch *launch, Diagnostic *error);
/* At the end, in the first process: it fails if any case was left. */
void diff_report_untaken(Session *session, const GoldenFolder *folder);
void diff_free_folder(GoldenFolder *folder);

/* golden.c */
/* Fills in what the case left in the launch's tensors, unless those have changed their form. */
bool diff_read_golden(const Launch *golden, const Launch *launch, Results *results, Diagnostic *error);
/* What neither launch wrote, such as the rest of a `torch.empty`, is no part of the results. */
void diff_drop_unwritten(const Launch *golden, const Launch *launch, const Reference *reference,
                         Results *results);
/* Sets `changed_input` if the launch reads an element that had another value in the case. */
bool diff_find_changed_input(const Launch *golden, Launch *launch, Results *results, Diagnostic *error);
