/* What one worker of a screening has touched: two bits for each place. There is no race and no missing
 * barrier if each place is only read, or only updated by atomics, or written once. */
#pragma once

#include "tools/check/trial.h"

/* A write makes both claims. */
enum { CLAIM_READ = 1, CLAIM_UPDATE = 2, CLAIM_WRITE = CLAIM_READ | CLAIM_UPDATE };

/* Of 64 places */
typedef struct {
    uint64_t read, updated;
} ClaimWord;

typedef struct {
    ClaimWord *word;
    uint64_t places;
} WriteClaim;

typedef struct {
    ClaimWord ***chunks; /* by history and chunk; each is NULL until it is touched */
    /* The writes of a pack that has yet to finish. Its programs may make them again. */
    bool is_in_pack;
    LIST(WriteClaim) unfinished;
} Claims;

/* Claims what the checker's present access touches. If that is taken, the checker is done. */
void claims_make(Claims *claims, Checker *checker, unsigned claim, const int32_t *mask);
/* At the start of each program or pack. */
void claims_start(Claims *claims, bool is_pack);
static inline void claims_finish(Claims *claims) { claims->unfinished.count = 0; }
/* Adds a worker's claims on a chunk to those of `others`. Returns whether they go together. */
bool claims_join(ClaimWord *others, const ClaimWord *own, size_t words);
void claims_free(Claims *claims, uint32_t histories);

static inline size_t claims_words_per_chunk(const AccessHistory *history) {
    return CHUNK_BYTES / 64 / history->unit;
}
