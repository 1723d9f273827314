/* Runs neighbouring programs as one pack. That is an attempt: if they part ways, or any has something to
 * report, they all run again one by one. So it is only for launches that can safely be repeated. */
#pragma once

#include "interp/run/frame.h"

typedef struct {
    Run run; /* of the packed plan */
    Frame *frame;
    uint64_t failed, alone_until; /* the last pack that failed, and its end */
    int credit;                   /* below 0, packs have failed too often to be worth trying */
} Packer;

/* Whether the launch reads nothing that it writes, but for updates in place. */
bool packer_suits(const Plan *packed, const LaunchParams *params);
/* Without the memory for a frame, no pack will run. */
void packer_start(Packer *packer, const Run *run, struct Worker *worker, char *scratch, void *observer);
/* Returns whether the pack that starts with program `first` ran. */
bool packer_run(Packer *packer, uint64_t first);
/* Also for a packer that is all zeros. */
void packer_finish(Packer *packer);
