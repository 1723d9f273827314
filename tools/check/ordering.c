#include "tools/check/ordering.h"

enum { RECORDS_PER_PAGE = 2048, LONGEST_PERIOD = 256, MOST_CHAINS_KNOWN = 128, MOST_STATES_TRIED = 256 };

/* A value that an address held, and what its chain knew when it got it. */
typedef struct {
    int64_t value;
    Knowledge knowledge;
} State;

typedef struct Chain {
    uint32_t number;
    Knowledge knowledge;
    LIST(State) states; /* kept only where programs poll */
} Chain;

void actor_start(Ordering *ordering, Actor *actor, uint64_t number) {
    if (!actor->latest)
        actor->latest = NEW_ARRAY(ordering->arena, uint32_t, ordering->site_count);
    memset(actor->latest, 0, ordering->site_count * sizeof *actor->latest);
    actor->number = number;
    actor->knowledge.chains.count = actor->knowledge.floor = actor->unreleased.count = 0;
    actor->last_release = actor->phase = actor->phase_of_barrier = actor->lock.chain = 0;
}

static Record record_in_page(const Page *page, uint32_t index) {
    if (!page->period)
        return page->records[index];
    Record record = page->records[index % page->period];
    record.program += (uint64_t)(index / page->period) * page->program_step;
    record.phase += index / page->period * page->phase_step;
    return record;
}

Record find_record(const Ordering *ordering, uint32_t number) {
    return record_in_page(&ordering->pages.items[(number - 1) / RECORDS_PER_PAGE],
                          (number - 1) % RECORDS_PER_PAGE);
}

/* Only for a page that has no period. */
static Record *record_at(const Ordering *ordering, uint32_t number) {
    return &ordering->pages.items[(number - 1) / RECORDS_PER_PAGE].records[(number - 1) % RECORDS_PER_PAGE];
}

static bool describes(const Page *page, const Record *records) {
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
        Page page = {records, period, (uint32_t)(records[period].program - records[0].program),
                     records[period].phase - records[0].phase};
        if (describes(&page, records)) {
            page.records = arena_copy(ordering->arena, records, period * sizeof *records);
            LAST(ordering->pages) = page;
            return records;
        }
    }
    return NEW_ARRAY(ordering->arena, Record, RECORDS_PER_PAGE);
}

uint32_t record_access(Ordering *ordering, Actor *actor, uint32_t site) {
    const uint32_t latest = actor->latest[site];
    const Record open = latest ? find_record(ordering, latest) : (Record){0};
    if (latest && open.phase == actor->phase && !open.release)
        return latest;
    if (ordering->record_count == INT32_MAX)
        refuse(ordering->arena, "limit", NULL,
               "this launch has too many accesses to check for races; try --programs");
    if (ordering->record_count % RECORDS_PER_PAGE == 0) {
        const Page page = {.records = room_for_page(ordering)};
        PUSH(ordering->arena, ordering->pages, page);
    }
    const uint32_t number = actor->latest[site] = ++ordering->record_count;
    *record_at(ordering, number) = (Record){actor->number, actor->lock.chain != 0, site, actor->phase, 0};
    if (ordering->has_releases)
        PUSH(ordering->arena, actor->unreleased, number);
    return number;
}

/* This can hide a race, but cannot invent one. */
static void forget_oldest(Knowledge *knowledge) {
    Heard *oldest = knowledge->chains.items;
    EACH (heard, knowledge->chains)
        oldest = heard->time < oldest->time ? heard : oldest;
    knowledge->floor = MAX(knowledge->floor, oldest->time);
    *oldest = knowledge->chains.items[--knowledge->chains.count];
}

static void hear(Arena *arena, Knowledge *knowledge, Heard news) {
    if (news.time <= knowledge->floor)
        return;
    EACH (heard, knowledge->chains) {
        if (heard->chain == news.chain) {
            heard->time = MAX(heard->time, news.time);
            return;
        }
    }
    if (knowledge->chains.count == MOST_CHAINS_KNOWN)
        forget_oldest(knowledge);
    PUSH(arena, knowledge->chains, news);
}

static void learn(Arena *arena, Knowledge *knowledge, const Knowledge *more) {
    knowledge->floor = MAX(knowledge->floor, more->floor);
    EACH (heard, more->chains)
        hear(arena, knowledge, *heard);
}

void actor_acquire(Ordering *ordering, Actor *actor, uint64_t address) {
    const Chain *chain = table_find(&ordering->chains, &address, sizeof address);
    if (chain)
        learn(ordering->arena, &actor->knowledge, &chain->knowledge);
}

static Chain *chain_at(Ordering *ordering, uint64_t address) {
    void **place = table_place(ordering->arena, &ordering->chains, &address, sizeof address);
    if (!*place)
        *place =
            arena_copy(ordering->arena, &(Chain){.number = (uint32_t)ordering->chains.count}, sizeof(Chain));
    return *place;
}

Poll note_value(Ordering *ordering, uint64_t address, int64_t value) {
    Chain *chain = chain_at(ordering, address);
    if (!chain->states.count || LAST(chain->states).value != value) {
        State state = {value, chain->knowledge};
        state.knowledge.chains.items = arena_copy(ordering->arena, chain->knowledge.chains.items,
                                                  chain->knowledge.chains.count * sizeof(Heard));
        PUSH(ordering->arena, chain->states, state);
    }
    return (Poll){chain, chain->states.count - 1};
}

void actor_acquire_earliest(Ordering *ordering, Actor *actor, Poll poll, ValueTest *test,
                            const void *context) {
    const State *states = poll.chain->states.items;
    const bool outcome = test(context, states[poll.state].value);
    uint32_t earliest = poll.state;
    while (earliest && poll.state - earliest < MOST_STATES_TRIED &&
           test(context, states[earliest - 1].value) == outcome)
        earliest--;
    learn(ordering->arena, &actor->knowledge, &states[earliest].knowledge);
}

void actor_release(Ordering *ordering, Actor *actor, uint64_t address) {
    Arena *arena = ordering->arena;
    Chain *chain = chain_at(ordering, address);
    PUSH(arena, ordering->releases, (Release){chain->number, 0});
    const uint32_t time = ordering->releases.count;
    if (actor->last_release)
        ordering->releases.items[actor->last_release - 1].next = time;
    actor->last_release = time;
    EACH (number, actor->unreleased)
        record_at(ordering, *number)->release = time;
    actor->unreleased.count = 0;
    learn(arena, &chain->knowledge, &actor->knowledge);
    hear(arena, &chain->knowledge, (Heard){chain->number, time});
}

/* Unlocking goes to a chain of its own, at the address's complement. */
void actor_lock(Ordering *ordering, Actor *actor, uint64_t address) {
    if (actor->lock.chain) {
        actor_acquire(ordering, actor, ~address);
        return;
    }
    actor->lock.address = address;
    actor->lock.chain = chain_at(ordering, ~address)->number;
}

void actor_unlock(Ordering *ordering, Actor *actor) {
    actor_release(ordering, actor, ~actor->lock.address);
    actor->lock.chain = 0;
}

bool is_under_same_lock(const Ordering *ordering, Record record, const Actor *actor) {
    uint32_t time = record.is_locked && actor->lock.chain ? record.release : 0;
    while (time && ordering->releases.items[time - 1].chain != actor->lock.chain)
        time = ordering->releases.items[time - 1].next;
    return time;
}

bool is_ordered_before(const Ordering *ordering, Record record, const Actor *actor) {
    for (uint32_t time = record.release; time; time = ordering->releases.items[time - 1].next) {
        if (time <= actor->knowledge.floor)
            return true;
        EACH (heard, actor->knowledge.chains)
            if (heard->chain == ordering->releases.items[time - 1].chain && heard->time >= time)
                return true;
    }
    return false;
}
