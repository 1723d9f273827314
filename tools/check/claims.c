#include "tools/check/claims.h"

#include <stdlib.h>

/* One access. The places of one word wait here until it moves on to another. */
typedef struct {
    Claims *claims;
    Checker *checker;
    const AccessHistory *history;
    ClaimWord **chunks;
    unsigned claim, element_bytes, unit_bits;
    uint64_t word, places;
    uint64_t collisions;
} Claimant;

static inline ClaimWord *word_at(Claimant *c, uint64_t number) {
    const unsigned word_bits = log2_of(CHUNK_BYTES / 64) - c->unit_bits;
    ClaimWord **chunk = &c->chunks[number >> word_bits];
    if (!*chunk)
        *chunk = NEW_ARRAY(&c->checker->base.arena, ClaimWord, (size_t)1 << word_bits);
    return *chunk + zero_extend(number, word_bits);
}

static void settle_word(Claimant *c) {
    if (!c->places)
        return;
    ClaimWord *word = word_at(c, c->word);
    const uint64_t read = c->claim & CLAIM_READ ? c->places : 0,
                   updated = c->claim & CLAIM_UPDATE ? c->places : 0;
    c->collisions |= (read & word->updated) | (updated & word->read);
    word->read |= read;
    word->updated |= updated;
    if (c->claims->is_in_pack && c->claim == CLAIM_WRITE)
        PUSH(&c->checker->base.arena, c->claims->unfinished, (WriteClaim){word, c->places});
    c->places = 0;
}

static inline void add_places(Claimant *c, uint64_t word, uint64_t places) {
    if (word != c->word)
        settle_word(c);
    c->collisions |= c->claim == CLAIM_WRITE ? c->places & places : 0;
    c->word = word;
    c->places |= places;
}

/* Every `step`th place from `first` to `last`, where the step is a power of two below 64. */
static inline void add_every(Claimant *c, uint64_t first, uint64_t last, unsigned step) {
    uint64_t pattern = step == 1 ? UINT64_MAX : (uint64_t)1 << (first & (step - 1));
    for (unsigned width = step; step > 1 && width < 64; width *= 2)
        pattern |= pattern << width;
    uint64_t places = pattern & UINT64_MAX << first % 64;
    for (uint64_t word = first / 64; word < last / 64; word++, places = pattern)
        add_places(c, word, places);
    add_places(c, last / 64, places & UINT64_MAX >> (63 - last % 64));
}

static inline void touch(const Claimant *c, size_t start, size_t end, size_t bytes) {
    trial_touch(c->checker, c->history->head, start, end, c->claim == CLAIM_READ ? 0 : bytes);
}

static inline void add_bytes(Claimant *c, size_t start, size_t bytes) {
    add_every(c, start >> c->unit_bits, (start + bytes - 1) >> c->unit_bits, 1);
}

static void claim_stretch(void *context, MemoryStretch stretch) {
    Claimant *c = context;
    const size_t start = stretch.address - (uintptr_t)c->history->start, size = c->element_bytes,
                 last = start + (stretch.count - 1) * stretch.step;
    const uint64_t step = stretch.step >> c->unit_bits;
    if (stretch.step <= CHUNK_BYTES)
        touch(c, start, last + size, stretch.count * size);
    if (stretch.step == size) {
        add_bytes(c, start, stretch.count * size);
    } else if (size == c->history->unit && is_power_of_two(stretch.step) && step && step < 64) {
        add_every(c, start >> c->unit_bits, last >> c->unit_bits, (unsigned)step);
    } else {
        for (size_t i = 0, at = start; i < stretch.count; i++, at += stretch.step) {
            if (stretch.step > CHUNK_BYTES)
                touch(c, at, at + size, size);
            add_bytes(c, at, size);
        }
    }
}

static void claim_within_word(Claimant *c, uint64_t word, uint64_t places) {
    if (!places)
        return;
    const size_t start = (64 * word + log2_of(places)) << c->unit_bits,
                 end = (64 * word + 64 - (unsigned)__builtin_clzll(places)) << c->unit_bits;
    touch(c, start, end, (size_t)__builtin_popcountll(places) << c->unit_bits);
    add_places(c, word, places);
}

/* The mask may be random, so nothing branches on it while the lanes stay within one word. An element is
 * aligned, as its placement has been checked. */
static void claim_scattered(Claimant *c, const int32_t *mask) {
    const uint64_t *addresses = observer_addresses(&c->checker->base);
    const uint64_t start = (uintptr_t)c->history->start,
                   element = ((uint64_t)1 << (c->element_bytes >> c->unit_bits)) - 1;
    const unsigned unit_bits = c->unit_bits;
    uint64_t word = 0, places = 0, repeats = 0;
    for (uint32_t i = 0, count = c->checker->base.event->site->block->count; i < count; i++) {
        const uint64_t place = (addresses[i] - start) >> unit_bits,
                       is_on = mask ? (uint64_t)(int64_t)mask[i] : UINT64_MAX;
        if ((place / 64 ^ word) & is_on) {
            claim_within_word(c, word, places);
            word = place / 64;
            places = 0;
        }
        repeats |= places & element << place % 64 & is_on;
        places |= element << place % 64 & is_on;
    }
    claim_within_word(c, word, places);
    c->collisions |= c->claim == CLAIM_WRITE ? repeats : 0;
}

static ClaimWord **chunks_of(Claims *claims, Checker *checker, uint32_t history) {
    if (!claims->chunks)
        claims->chunks = NEW_ARRAY(&checker->base.arena, ClaimWord **, checker->base.launch->buffer_count);
    if (!claims->chunks[history]) /* unlike the arena's memory, this costs nothing until it is touched */
        claims->chunks[history] =
            (ClaimWord **)calloc(checker->trial->memories[history].chunks + 1, sizeof(ClaimWord *));
    if (!claims->chunks[history])
        arena_throw(&checker->base.arena, "out-of-memory", NULL, "out of memory");
    return claims->chunks[history];
}

void claims_make(Claims *claims, Checker *checker, unsigned claim, const int32_t *mask) {
    const Event *event = checker->base.event;
    const AccessHistory *history =
        checker->conflicts->histories[checker->base.launch->arguments[event->site->provenance].buffer];
    /* Elements that are aligned in memory must be so among the places too. */
    checker->base.is_done |=
        ((uintptr_t)history->start & (ELEMENTS[event->site->block->element].bytes - 1U)) != 0;
    if (checker->base.is_done)
        return;
    Claimant c = {claims,
                  checker,
                  history,
                  chunks_of(claims, checker, history->head),
                  claim,
                  ELEMENTS[event->site->block->element].bytes,
                  log2_of(history->unit)};
    if (!event_each_stretch(event, claim_stretch, &c))
        claim_scattered(&c, mask);
    settle_word(&c);
    checker->base.is_done |= c.collisions != 0;
}

void claims_start(Claims *claims, bool is_pack) {
    EACH (write, claims->unfinished) {
        write->word->read &= ~write->places;
        write->word->updated &= ~write->places;
    }
    claims->unfinished.count = 0;
    claims->is_in_pack = is_pack;
}

bool claims_join(ClaimWord *others, const ClaimWord *own, size_t words) {
    uint64_t collisions = 0;
    for (size_t i = 0; own && i < words; i++) {
        collisions |= (own[i].read & others[i].updated) | (own[i].updated & others[i].read);
        others[i].read |= own[i].read;
        others[i].updated |= own[i].updated;
    }
    return !collisions;
}

void claims_free(Claims *claims, uint32_t histories) {
    for (uint32_t i = 0; claims->chunks && i < histories; i++)
        free((void *)claims->chunks[i]);
}
