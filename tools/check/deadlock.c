/* What the programs in a deadlock wait for. The scheduler finds it, and knows only one program's loop. */
#include "tools/check/checker.h"

/* The innermost `while` around `wanted`, where `loop` is the one around the region. */
static const IrOp *while_around(const IrOp *wanted, const IrRegion *region, const IrOp *loop) {
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            if (*op == wanted)
                return loop;
            EACH (inner, (*op)->regions) {
                const IrOp *found = while_around(wanted, *inner, (*op)->code == IR_WHILE ? *op : loop);
                if (found)
                    return found;
            }
        }
    }
    return NULL;
}

static void note_address(void *program, MemoryRun run) { ((Program *)program)->polled_address = run.address; }

void note_poll(Checker *checker) {
    const Event *event = checker->event;
    if (!event->op->results.count || !(checker->facts[ir_result(event->op)->id] & STEERS))
        return;
    checker->program->poll = event->site;
    checker->program->polled_address = 0;
    if (event->site->block->count == 1)
        event_each_run(event, note_address, checker->program);
}

static void append_polled(const Checker *checker, const Program *program, char *text, size_t size) {
    const Job *job = checker->job;
    const Element element = program->poll->block->element;
    const uint64_t address = program->polled_address;
    const uint32_t buffer = buffer_of_address(job, program->poll->origin, address);
    append_text(text, size, "it reads ");
    append_element_name(text, size, job, buffer, address - (uintptr_t)job->buffers[buffer].start,
                        program->poll->origin);
    append_text(text, size, ", which stays ");
    append_lane(text, size, element, false, load_element(memory_at(address), element));
}

static void explain_wait(const Checker *checker, const Program *program, bool is_first, Diagnostic *fault) {
    const IrOp *poll = program->poll->op,
               *loop = while_around(poll, &plan_function(checker->plan)->body, NULL);
    if (!loop)
        return;
    char polled[160] = "", name[80] = "";
    if (program->polled_address)
        append_polled(checker, program, polled, sizeof polled);
    append_program_name(name, sizeof name, checker->job, program->actor.number);
    if (is_first && *polled)
        diagnostic_add_detail(fault, "%s", polled);
    if (!is_first && !shows_line(fault, loop->location))
        diagnostic_add_note(fault, loop->location, "is where %s waits%s%s", name, *polled ? "; " : "",
                            polled);
    if (!shows_line(fault, poll->location))
        diagnostic_add_note(fault, poll->location, "is the read that %s repeats", name);
}

void explain_deadlock(const Checker *checker, Diagnostic *fault) {
    const uint32_t *grid = checker->job->grid, *place = fault->program;
    const uint64_t first = place[0] + grid[0] * (place[1] + (uint64_t)grid[1] * place[2]);
    EACH (program, checker->programs)
        if ((*program)->poll && (*program)->actor.number == first)
            explain_wait(checker, *program, true, fault);
    EACH (program, checker->programs)
        if ((*program)->poll && (*program)->actor.number != first)
            explain_wait(checker, *program, false, fault);
}
