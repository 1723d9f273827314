/* The past of a launch, found by running it again beside the stopped run. Both leave memory as it was. */
#pragma once

#include "tools/debug/debugger.h"

/* A value as one op made it once. */
typedef struct ValueInstance {
    const IrValue *value;
    Stored stored;
    struct ValueInstance **operands;
    const uint64_t *addresses; /* of a read: for each element, or 0 where it touched no memory */
    struct ValueInstance *previous;

    bool *is_needed; /* by element; NULL if none is */
    uint32_t focus;  /* the element to show */
    bool is_direct;  /* whether it is reached through no reduction */
} ValueInstance;

typedef struct {
    ValueInstance *latest;
    ValueInstance **current; /* by value id */
} History;

enum { MAX_EARLIER_WRITERS = 4 };

typedef struct {
    uint64_t count, event, number;
    uint32_t program[3], index;
    const AccessSite *site;
    int64_t lane;                             /* what the element holds afterwards */
    uint32_t earlier[MAX_EARLIER_WRITERS][3]; /* the programs of the first writes */
} LastWrite;

/* Of the element at `memory`, among the events before `end`. */
LastWrite history_find_last_write(Debugger *debugger, const char *memory, Element element, uint64_t end);
/* All that one program makes before event `end`. */
History history_record(Debugger *debugger, uint64_t program, uint64_t end);
