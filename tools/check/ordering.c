#include "tools/check/ordering.h"

enum { RECORDS_PER_PAGE = 2048, LONGEST_PERIOD = 256, MOST_CHAINS_KNOWN = 128, MOST_STATES_TRIED = 256 };

/* A value that an address held, and what its chain knew when it got it. */
typedef struct {
    int64_t value;
    VectorClock clock;
} State;

typedef struct ReleaseChain {
    uint32_t number;
    VectorClock clock;
    LIST(State) states; /* kept only where programs poll */
} ReleaseChain;

void ordering_start(Ordering *ordering, ProgramClock *actor, uint64_t number) {
    if (!actor->latest)
        actor->latest = NEW_ARRAY(ordering->arena, uint32_t, ordering->site_count);
    memset(actor->latest, 0, ordering->site_count * sizeof *actor->latest);
    actor->number = number;
    actor->clock.chains.count = actor->clock.floor = actor->unreleased.count = 0;
    actor->last_release = actor->phase = actor->phase_of_barrier = actor->lock.chain = 0;
}

static Record record_in_page(const RecordPage *page, uint32_t index) {
    if (!page->period)
        return page->records[index];
    Record record = page->records[index % page->period];
    record.program += (uint64_t)(index / page->period) * page->program_step;
    record.phase += index / page->period * page->phase_step;
    return record;
}

Record ordering_find_record(const Ordering *ordering, uint32_t number) {
    return record_in_page(&ordering->pages.items[(number - 1) / RECORDS_PER_PAGE],
                          (number - 1) % RECORDS_PER_PAGE);
}

/* Only for a page that has no period. */
static Record *record_at(const Ordering *ordering, uint32_t number) {
    return &ordering->pages.items[(number - 1) / RECORDS_PER_PAGE].records[(number - 1) % RECORDS_PER_PAGE];
}

static bool describes(const RecordPage *page, const Record *records) {
    for (uint32_t i = page->period; i < RECORDS_PER_PAGE; i++) {
        const Record guess = record_in_page(page, i);
        if (guess.program != records[i].program || guess.site != records[i].site ||
            guess.phase != records[i].phase)
            return false;
    }
    return true;
}

/* Programs, or the turns of a loop, mostly leave the same records over and over. Without releases those never
 * change, so a full page can keep one round of them and hand on its room. */
static Record *room_for_page(Ordering *ordering) {
    Record *records = ordering->pages.count && !ordering->has_releases ? LAST(ordering->pages).records : NULL;
    for (uint32_t period = 1; records && period <= LONGEST_PERIOD; period++) {
        RecordPage page = {records, period, (uint32_t)(records[period].program - records[0].program),
                           records[period].phase - records[0].phase};
        if (describes(&page, records)) {
            page.records = arena_copy(ordering->arena, records, period * sizeof *records);
            LAST(ordering->pages) = page;
            return records;
        }
    }
    return NEW_ARRAY(ordering->arena, Record, RECORDS_PER_PAGE);
}

uint32_t ordering_record_access(Ordering *ordering, ProgramClock *actor, uint32_t site) {
    const uint32_t latest = actor->latest[site];
    const Record open = latest ? ordering_find_record(ordering, latest) : (Record){0};
    if (latest && open.phase == actor->phase && !open.release)
        return latest;
    if (ordering->record_count == INT32_MAX)
        arena_throw(ordering->arena, "limit", NULL,
                    "this launch has too many accesses to check for races; try --programs");
    if (ordering->record_count % RECORDS_PER_PAGE == 0) {
        const RecordPage page = {.records = room_for_page(ordering)};
        PUSH(ordering->arena, ordering->pages, page);
    }
    const uint32_t number = actor->latest[site] = ++ordering->record_count;
    *record_at(ordering, number) = (Record){actor->number, actor->lock.chain != 0, site, actor->phase, 0};
    if (ordering->has_releases)
        PUSH(ordering->arena, actor->unreleased, number);
    return number;
}

/* This can hide a race, but cannot invent one. */
static void forget_oldest(VectorClock *clock) {
    ClockEntry *oldest = clock->chains.items;
    EACH (entry, clock->chains)
        oldest = entry->time < oldest->time ? entry : oldest;
    clock->floor = MAX(clock->floor, oldest->time);
    *oldest = clock->chains.items[--clock->chains.count];
}

static void hear(Arena *arena, VectorClock *clock, ClockEntry news) {
    if (news.time <= clock->floor)
        return;
    EACH (entry, clock->chains) {
        if (entry->chain == news.chain) {
            entry->time = MAX(entry->time, news.time);
            return;
        }
    }
    if (clock->chains.count == MOST_CHAINS_KNOWN)
        forget_oldest(clock);
    PUSH(arena, clock->chains, news);
}

static void learn(Arena *arena, VectorClock *clock, const VectorClock *more) {
    clock->floor = MAX(clock->floor, more->floor);
    EACH (entry, more->chains)
        hear(arena, clock, *entry);
}

void ordering_acquire(Ordering *ordering, ProgramClock *actor, uint64_t address) {
    const ReleaseChain *chain = table_find(&ordering->chains, &address, sizeof address);
    if (chain)
        learn(ordering->arena, &actor->clock, &chain->clock);
}

static ReleaseChain *chain_at(Ordering *ordering, uint64_t address) {
    void **place = table_place(ordering->arena, &ordering->chains, &address, sizeof address);
    if (!*place)
        *place = arena_copy(ordering->arena, &(ReleaseChain){.number = (uint32_t)ordering->chains.count},
                            sizeof(ReleaseChain));
    return *place;
}

Poll ordering_note_value(Ordering *ordering, uint64_t address, int64_t value) {
    ReleaseChain *chain = chain_at(ordering, address);
    if (!chain->states.count || LAST(chain->states).value != value) {
        State state = {value, chain->clock};
        state.clock.chains.items = arena_copy(ordering->arena, chain->clock.chains.items,
                                              chain->clock.chains.count * sizeof(ClockEntry));
        PUSH(ordering->arena, chain->states, state);
    }
    return (Poll){chain, chain->states.count - 1};
}

void ordering_acquire_earliest(Ordering *ordering, ProgramClock *actor, Poll poll, ValueTest *test,
                               const void *context) {
    const State *states = poll.chain->states.items;
    const bool outcome = test(context, states[poll.state].value);
    uint32_t earliest = poll.state;
    while (earliest && poll.state - earliest < MOST_STATES_TRIED &&
           test(context, states[earliest - 1].value) == outcome)
        earliest--;
    learn(ordering->arena, &actor->clock, &states[earliest].clock);
}

void ordering_release(Ordering *ordering, ProgramClock *actor, uint64_t address) {
    Arena *arena = ordering->arena;
    ReleaseChain *chain = chain_at(ordering, address);
    PUSH(arena, ordering->releases, (Release){chain->number, 0});
    const uint32_t time = ordering->releases.count;
    if (actor->last_release)
        ordering->releases.items[actor->last_release - 1].next = time;
    actor->last_release = time;
    EACH (number, actor->unreleased)
        record_at(ordering, *number)->release = time;
    actor->unreleased.count = 0;
    learn(arena, &chain->clock, &actor->clock);
    hear(arena, &chain->clock, (ClockEntry){chain->number, time});
}

/* Unlocking goes to a chain of its own, at the address's complement. */
void ordering_lock(Ordering *ordering, ProgramClock *actor, uint64_t address) {
    if (actor->lock.chain) {
        ordering_acquire(ordering, actor, ~address);
        return;
    }
    actor->lock.address = address;
    actor->lock.chain = chain_at(ordering, ~address)->number;
}

void ordering_unlock(Ordering *ordering, ProgramClock *actor) {
    ordering_release(ordering, actor, ~actor->lock.address);
    actor->lock.chain = 0;
}

bool ordering_is_under_same_lock(const Ordering *ordering, Record record, const ProgramClock *actor) {
    uint32_t time = record.is_locked && actor->lock.chain ? record.release : 0;
    while (time && ordering->releases.items[time - 1].chain != actor->lock.chain)
        time = ordering->releases.items[time - 1].next;
    return time;
}

bool ordering_is_ordered_before(const Ordering *ordering, Record record, const ProgramClock *actor) {
    for (uint32_t time = record.release; time; time = ordering->releases.items[time - 1].next) {
        if (time <= actor->clock.floor)
            return true;
        EACH (entry, actor->clock.chains)
            if (entry->chain == ordering->releases.items[time - 1].chain && entry->time >= time)
                return true;
    }
    return false;
}
