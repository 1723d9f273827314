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

static void note_address(void *program, MemoryRun run) {
    ((CheckedProgram *)program)->polled_address = run.address;
}

void checker_note_poll(Checker *checker) {
    const Event *event = checker->base.event;
    if (!event->op->results.count || !(checker->use_flags[ir_result(event->op)->id] & STEERS))
        return;
    checker->program->poll = event->site;
    checker->program->polled_address = 0;
    if (event->site->block->count == 1)
        event_each_run(event, note_address, checker->program);
}

static void append_polled(const Checker *checker, const CheckedProgram *program, char *text, size_t size) {
    const Launch *launch = checker->base.launch;
    const Element element = program->poll->block->element;
    const uint64_t address = program->polled_address;
    const uint32_t buffer = launch_buffer_of_address(launch, program->poll->provenance, address);
    text_append(text, size, "it reads ");
    tensor_append_element_name(text, size, launch, buffer, address - (uintptr_t)launch->buffers[buffer].start,
                               program->poll->provenance);
    text_append(text, size, ", which stays ");
    tensor_append_lane(text, size, element, false, tensor_load(memory_at(address), element));
}

static void explain_wait(const Checker *checker, const CheckedProgram *program, bool is_first,
                         Diagnostic *fault) {
    const IrOp *poll = program->poll->op,
               *loop = while_around(poll, &plan_function(checker->base.plan)->body, NULL);
    if (!loop)
        return;
    char polled[160] = "", name[80] = "";
    if (program->polled_address)
        append_polled(checker, program, polled, sizeof polled);
    checker_append_program_name(name, sizeof name, checker->base.launch, program->actor.number);
    if (is_first && *polled)
        diagnostic_add_detail(fault, "%s", polled);
    if (!is_first && !checker_shows_line(fault, loop->location))
        diagnostic_add_note(fault, loop->location, "is where %s waits%s%s", name, *polled ? "; " : "",
                            polled);
    if (!checker_shows_line(fault, poll->location))
        diagnostic_add_note(fault, poll->location, "is the read that %s repeats", name);
}

void checker_explain_deadlock(const Checker *checker, Diagnostic *fault) {
    const uint64_t first = grid_number(checker->base.launch->grid, fault->program);
    EACH (program, checker->programs)
        if ((*program)->poll && (*program)->actor.number == first)
            explain_wait(checker, *program, true, fault);
    EACH (program, checker->programs)
        if ((*program)->poll && (*program)->actor.number != first)
            explain_wait(checker, *program, false, fault);
}
