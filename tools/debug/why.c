/* `why` follows one element back through the ops that made it; `history` lists the values that it has had. */
#include "ir/dependence.h"
#include "tools/debug/array.h"
#include "tools/debug/history.h"

enum { LINE_BYTES = 1024, MOST_LISTED_ELEMENTS = 4, MOST_LISTED = 8, LONGEST_SOURCE = 100 };

/* What one value of the kernel contributes, over all the times that it is made. */
typedef struct {
    const ValueInstance *latest;
    LIST(const ValueInstance *) turns; /* the latest first */
    uint64_t lanes, masked;
    LIST(uint64_t) addresses; /* that it reads, each once */
    Table seen;
} Link;

typedef struct {
    Debugger *debugger;
    Link **by_value;
    LIST(Link *) links; /* the latest first */
} Derivation;

static int64_t lane_in(const ValueInstance *made, uint32_t index) {
    return read_lane(made->stored.lanes, varying_lane_of_index(made->stored.varying, index),
                     made->stored.bytes);
}

static void need(Derivation *chain, ValueInstance *made, IrElements elements, bool is_direct) {
    if (!elements.count)
        return;
    is_direct &= elements.count == 1;
    if (!made->is_needed || (is_direct && !made->is_direct)) {
        made->focus = elements.first.index;
        made->is_direct = is_direct;
    }
    if (!made->is_needed)
        made->is_needed = NEW_ARRAY(&chain->debugger->scratch, bool, made->value->type->count);
    for (uint32_t i = 0; i < elements.count; i++)
        made->is_needed[elements.first.index + i * elements.step] = true;
}

/* The values that were recorded tell which of the possible sources it really was. */
static IrElements true_sources(const ValueInstance *made, uint32_t index, uint32_t operand) {
    const IrOp *op = made->value->definition;
    IrElements sources = ir_sources((IrElement){made->value, index}, operand);
    if (op->code == IR_SELECT && operand > 0) {
        const bool takes_first = lane_in(made->operands[0], index % ir_operand(op, 0)->type->count) != 0;
        sources.count = takes_first == (operand == 1) ? sources.count : 0;
    } else if (op->code == IR_GATHER && operand == 0) {
        sources = ir_gathered_from((IrElement){made->value, index}, lane_in(made->operands[1], index));
    } else if (made->addresses && op->code == IR_LOAD) {
        sources.count = (made->addresses[index] != 0) == (operand == 0) ? sources.count : 0;
    } else if (made->addresses && op->code != IR_DESCRIPTOR_LOAD && operand > 0) {
        sources.count = 0; /* an atomic returns what was there before */
    }
    return sources;
}

static bool picks_extreme(const IrOp *op) {
    const IrOp *only = op && op->code == IR_REDUCE ? ir_combiner(op).only : NULL;
    return only && ir_has_trait(only, IR_PICKS);
}

/* Of the lanes behind a maximum or a minimum, the one to show is the winner. */
static void focus_on_winner(Derivation *chain, const ValueInstance *made) {
    const IrElements line = ir_sources((IrElement){made->value, made->focus}, 0);
    for (uint32_t i = 0; i < line.count; i++) {
        const IrElement candidate = {line.first.value, line.first.index + i * line.step};
        if (lane_in(made->operands[0], candidate.index) == lane_in(made, made->focus)) {
            need(chain, made->operands[0], (IrElements){candidate, 1, 1}, made->is_direct);
            return;
        }
    }
}

static void note_read(Derivation *chain, Link *link, uint64_t address) {
    Arena *arena = &chain->debugger->scratch;
    link->masked += !address;
    void **seen = address ? table_place(arena, &link->seen, &address, sizeof address) : NULL;
    if (seen && !*seen) {
        *seen = link;
        PUSH(arena, link->addresses, address);
    }
}

static void follow(Derivation *chain, const ValueInstance *made) {
    Link **link = &chain->by_value[made->value->id];
    if (!*link) {
        *link = arena_copy(&chain->debugger->scratch, &(Link){made}, sizeof(Link));
        PUSH(&chain->debugger->scratch, chain->links, *link);
    }
    PUSH(&chain->debugger->scratch, (*link)->turns, made);
    if (picks_extreme(made->value->definition))
        focus_on_winner(chain, made);
    const uint32_t count = made->value->type->count;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t index = (made->focus + i) % count;
        if (!made->is_needed[index])
            continue;
        (*link)->lanes += (*link)->latest == made;
        if (made->addresses)
            note_read(chain, *link, made->addresses[index]);
        for (uint32_t own = 0; made->operands && own < made->value->definition->operands.count; own++)
            need(chain, made->operands[own], true_sources(made, index, own), made->is_direct && i == 0);
    }
}

/* Saying it */

static void say_source(const Debugger *debugger, const Place *place) {
    size_t length = 0;
    const char *line = kernel_source_line(debugger->subject.launch->kernel, &place->location, &length);
    const size_t indent = line ? MIN(strspn(line, " \t"), length) : 0;
    debug_say(debugger, "  %s:%u  %.*s%s\n", debug_short_name(place->location.file), place->location.line,
              (int)MIN(length - indent, (size_t)LONGEST_SOURCE), line ? line + indent : "",
              length - indent > LONGEST_SOURCE || place->last_line > place->location.line ? " ..." : "");
}

static void append_lane(char *text, const Debugger *debugger, const ValueInstance *made, uint32_t index) {
    const IrType *type = made->value->type;
    if (type->pointee)
        tensor_append_value(text, LINE_BYTES, debugger->subject.launch, type, lane_in(made, index));
    else
        tensor_append_lane(text, LINE_BYTES, type->element, array_of_block(debugger, made->value).is_unsigned,
                           lane_in(made, index));
}

/* The first turns and the last, in order. */
static void append_turns(char *text, const Debugger *debugger, const Link *link) {
    const uint32_t count = link->turns.count;
    for (uint32_t turn = 0; turn < count; turn++) {
        if (turn == MOST_LISTED - 1 && count > MOST_LISTED) {
            text_append(text, LINE_BYTES, ", ...");
            turn = count - 1;
        }
        text_append(text, LINE_BYTES, "%s", turn ? ", " : "");
        append_lane(text, debugger, link->turns.items[count - 1 - turn], link->latest->focus);
    }
}

static void append_variable(char *text, const Debugger *debugger, const char *name, const Link *link) {
    const ValueInstance *made = link->latest;
    const IrType *type = made->value->type;
    int64_t index[IR_MAX_RANK];
    for (uint32_t axis = 0; axis < type->rank; axis++)
        index[axis] = varying_lane_of_index(varying_of_axis(type, axis), made->focus);
    if (type->rank)
        tensor_append_numbers(text, LINE_BYTES, name, index, type->rank);
    else
        text_append(text, LINE_BYTES, "%s", name);
    text_append(text, LINE_BYTES, " = ");
    append_turns(text, debugger, link);
    if (link->turns.count > 1)
        text_append(text, LINE_BYTES, " over %u turns", link->turns.count);
    if (link->lanes > 1)
        text_append(text, LINE_BYTES, ", and %llu more of its lanes", (unsigned long long)link->lanes - 1);
}

/* The indices along one axis: all of them while they are few, and their range. */
typedef struct {
    int64_t low, high, few[MOST_LISTED];
    uint32_t count; /* more than MOST_LISTED once they are many */
} AxisIndices;

static void add_index(AxisIndices *axis, int64_t index) {
    axis->low = axis->count ? MIN(axis->low, index) : index;
    axis->high = axis->count ? MAX(axis->high, index) : index;
    if (axis->count > MOST_LISTED)
        return;
    uint32_t place = 0;
    while (place < axis->count && axis->few[place] < index)
        place++;
    if ((place < axis->count && axis->few[place] == index) || ++axis->count > MOST_LISTED)
        return;
    memmove(&axis->few[place + 1], &axis->few[place], (axis->count - 1 - place) * sizeof *axis->few);
    axis->few[place] = index;
}

/* Returns how many indices the text stands for. */
static uint64_t append_axis(char *text, const AxisIndices *axis) {
    const uint64_t span = (uint64_t)(axis->high - axis->low + 1);
    if (axis->count <= MOST_LISTED && axis->count < span) {
        for (uint32_t i = 0; i < axis->count; i++)
            text_append(text, LINE_BYTES, "%s%lld", i ? ", " : "{", (long long)axis->few[i]);
        text_append(text, LINE_BYTES, "}");
        return axis->count;
    }
    text_append(text, LINE_BYTES, "%lld", (long long)axis->low);
    if (span > 1)
        text_append(text, LINE_BYTES, ":%lld", (long long)axis->high + 1);
    return span;
}

/* The smallest slice of the tensor that holds all the addresses. Fails if one is none of its elements. */
static bool append_slice(char *text, const Launch *launch, uint32_t argument, const Link *link) {
    const Tensor tensor = launch_tensor(launch, argument);
    AxisIndices axes[MAX_VIEW_RANK] = {0};
    int64_t index[MAX_VIEW_RANK];
    if (!link->addresses.count)
        return false;
    for (uint32_t i = 0; i < link->addresses.count; i++) {
        if (!tensor_find(&tensor, link->addresses.items[i] - (uintptr_t)launch->buffers[tensor.buffer].start,
                         index))
            return false;
        for (uint32_t axis = 0; axis < tensor.view.rank; axis++)
            add_index(&axes[axis], index[axis]);
    }
    char slice[LINE_BYTES] = "";
    uint64_t volume = 1;
    for (uint32_t axis = 0; axis < tensor.view.rank; axis++) {
        text_append(slice, sizeof slice, "%s", axis ? ", " : "");
        volume *= append_axis(slice, &axes[axis]);
    }
    if (volume > link->addresses.count)
        text_append(text, LINE_BYTES, "%u elements within ", link->addresses.count);
    text_append(text, LINE_BYTES, "%s[%s]", tensor.name, slice);
    return true;
}

static void append_reads(char *text, const Debugger *debugger, const Link *link) {
    const Launch *launch = debugger->subject.launch;
    const ValueInstance *made = link->latest;
    const AccessSites sites = plan_sites(debugger->subject.plan);
    int provenance = PROVENANCE_UNKNOWN;
    EACH (site, sites)
        provenance = (*site)->op == made->value->definition ? (*site)->provenance : provenance;
    text_append(text, LINE_BYTES, "reads ");
    if (provenance < 0 || !append_slice(text, launch, (uint32_t)provenance, link)) {
        for (uint32_t i = 0; i < MIN(link->addresses.count, (uint32_t)MOST_LISTED_ELEMENTS); i++) {
            text_append(text, LINE_BYTES, "%s", i ? ", " : "");
            tensor_append_value(text, LINE_BYTES, launch,
                                &(IrType){.element = ELEMENT_POINTER, .pointee = made->value->type},
                                (int64_t)link->addresses.items[i]);
        }
        if (link->addresses.count > MOST_LISTED_ELEMENTS)
            text_append(text, LINE_BYTES, " and %u more", link->addresses.count - MOST_LISTED_ELEMENTS);
        text_append(text, LINE_BYTES, "%s", link->addresses.count ? "" : "nothing");
    }
    if (link->addresses.count == 1 && made->addresses[made->focus]) {
        text_append(text, LINE_BYTES, " = ");
        tensor_append_lane(text, LINE_BYTES, made->value->type->element,
                           array_of_block(debugger, made->value).is_unsigned, lane_in(made, made->focus));
    }
    if (link->masked)
        text_append(text, LINE_BYTES, "; %llu %s masked off or out of bounds",
                    (unsigned long long)link->masked, link->masked == 1 ? "lane is" : "lanes are");
}

/* NULL for an argument of the kernel. */
static const Place *place_of_value(const Debugger *debugger, const IrValue *value) {
    const IrOp *op = value->definition ? value->definition : value->block->region->owner;
    return op ? place_of(&debugger->subject.places, op) : NULL;
}

static void say_chain(const Derivation *chain, const Place *last) {
    const Debugger *debugger = chain->debugger;
    const Places *places = &debugger->subject.places;
    char scalars[LINE_BYTES] = "";
    EACH (item, chain->links) {
        const IrValue *value = (*item)->latest->value;
        const char *name = value->type->kind == IR_BLOCK ? places->names[value->id] : NULL;
        const Place *place = place_of_value(debugger, value);
        char variable[LINE_BYTES] = "", reads[LINE_BYTES] = "";
        if (name)
            append_variable(variable, debugger, name, *item);
        if ((*item)->latest->addresses)
            append_reads(reads, debugger, *item);
        if (!place && name && !value->type->pointee)
            text_append(scalars, sizeof scalars, "%s%s", *scalars ? ", " : "", variable);
        if (!place || !(*variable || *reads))
            continue;
        if (!last || !same_statement(place, last))
            say_source(debugger, last = place);
        if (*variable)
            debug_say(debugger, "      %s\n", variable);
        if (*reads)
            debug_say(debugger, "      %s\n", reads);
    }
    if (*scalars)
        debug_say(debugger, "  arguments: %s\n", scalars);
}

static void explain_made(Debugger *debugger, History history, const IrValue *value, uint32_t index,
                         const Place *last) {
    Derivation chain = {debugger,
                        NEW_ARRAY(&debugger->scratch, Link *, plan_value_count(debugger->subject.plan))};
    if (!history.current[value->id])
        return;
    need(&chain, history.current[value->id], (IrElements){{value, index}, 1, 1}, true);
    for (const ValueInstance *made = history.latest; made; made = made->previous)
        if (made->is_needed)
            follow(&chain, made);
    say_chain(&chain, last);
}

static void say_earlier_writes(const Debugger *debugger, const LastWrite *write) {
    char text[LINE_BYTES] = "";
    for (uint64_t i = 0; i < MIN(write->count - 1, (uint64_t)MAX_EARLIER_WRITERS); i++)
        text_append(text, sizeof text, "%s(%u, %u, %u)", i ? ", " : "", write->earlier[i][0],
                    write->earlier[i][1], write->earlier[i][2]);
    if (write->count > 1)
        debug_say(debugger, "That is the last of %llu writes; before it came program%s %s%s\n",
                  (unsigned long long)write->count, write->count > 2 ? "s" : "", text,
                  write->count - 1 > MAX_EARLIER_WRITERS ? ", ..." : "");
}

static void explain_stored(Debugger *debugger, const char *words, const Array *array) {
    const char *memory = array->memory + array_place(array, 0) * ELEMENTS[array->element].bytes;
    LastWrite write = history_find_last_write(debugger, memory, array->element, debugger->pass.now.event);
    const bool looks_ahead = !write.count && debugger->pass.program;
    if (looks_ahead)
        write = history_find_last_write(debugger, memory, array->element, UINT64_MAX);
    char value[LINE_BYTES] = "";
    tensor_append_lane(value, sizeof value, array->element, array->is_unsigned, write.lane);
    if (!write.count) {
        debug_say(debugger, "%s = %s, from before the launch: no program writes it\n", words, value);
        return;
    }
    const Place *place = place_of(&debugger->subject.places, write.site->op);
    debug_say(debugger, "%s %s %s, %s by program (%u, %u, %u)\n", words,
              looks_ahead ? "is not written yet; it will be" : "=", value,
              ir_has_trait(write.site->op, IR_READS) ? "updated" : "stored", write.program[0],
              write.program[1], write.program[2]);
    say_source(debugger, place);
    explain_made(debugger, history_record(debugger, write.number, write.event), write.site->data, write.index,
                 place);
    say_earlier_writes(debugger, &write);
}

void debug_go_to_write(Debugger *debugger, const char *words) {
    const Array array = *words ? debug_evaluate_tensor(debugger, words) : (Array){ARRAY_TEXT};
    if (array.kind != ARRAY_TENSOR || array_count(&array) != 1)
        COMPLAIN(debugger, "`goto` wants one element of a tensor, as in `goto out[3, 17]`");
    const char *memory = array.memory + array_place(&array, 0) * ELEMENTS[array.element].bytes;
    const LastWrite write = history_find_last_write(debugger, memory, array.element, UINT64_MAX);
    if (!write.count)
        COMPLAIN(debugger, "no program of this launch writes %s", words);
    char value[LINE_BYTES] = "";
    tensor_append_lane(value, sizeof value, array.element, array.is_unsigned, write.lane);
    debug_say(debugger, "%s = %s is written here; `why %s` says what it is made of\n", words, value, words);
    say_earlier_writes(debugger, &write);
    debug_go_to_moment(debugger, (Moment){write.event + 1, AT_OP});
}

void debug_explain_element(Debugger *debugger, const char *words) {
    const Array array = *words ? debug_evaluate(debugger, words) : (Array){ARRAY_TEXT};
    if (array.kind == ARRAY_COMPUTED || array.kind == ARRAY_TEXT || is_window(&array) ||
        array_count(&array) != 1)
        COMPLAIN(debugger, "`why` wants one element of a tensor or a variable, as in `why out[3, 17]`");
    if (array.kind == ARRAY_TENSOR) {
        explain_stored(debugger, words, &array);
        return;
    }
    array_show_briefly(debugger, words, &array);
    const History history = history_record(debugger, debugger->pass.event.number, debugger->pass.now.event);
    explain_made(debugger, history, array.value, (uint32_t)array_place(&array, 0), NULL);
}

/* By value id: whether the chosen call ever binds the value to that name, with that shape. */
static const bool *find_bindings(Debugger *debugger, Text name, const IrValue *present) {
    const Subject *subject = &debugger->subject;
    bool *is_bound = NEW_ARRAY(&debugger->scratch, bool, plan_value_count(subject->plan));
    EACH (binding, subject->places.bindings) {
        const IrType *type = binding->value->type;
        is_bound[binding->value->id] |=
            binding->call == subject->frame->call && text_is(name, binding->name) && type->kind == IR_BLOCK &&
            type->rank == present->type->rank && type->count == present->type->count;
    }
    is_bound[present->id] = true;
    return is_bound;
}

PastValues debug_past_values(Debugger *debugger, const char *words) {
    const Array array = *words ? debug_evaluate(debugger, words) : (Array){ARRAY_TEXT};
    if (array.kind != ARRAY_BLOCK || is_window(&array) || array_count(&array) != 1)
        COMPLAIN(debugger, "`history` wants one element of a variable, as in `history total[3]`");
    const bool *is_bound = find_bindings(debugger, (Text){words, words + strcspn(words, "[ ")}, array.value);
    const History history = history_record(debugger, debugger->pass.event.number, debugger->pass.now.event);
    LIST(const ValueInstance *) all = {0};
    for (const ValueInstance *made = history.latest; made; made = made->previous)
        if (is_bound[made->value->id])
            PUSH(&debugger->scratch, all, made);
    PastValues values = {0};
    while (all.count) {
        const ValueInstance *made = all.items[--all.count];
        const Place *place = place_of_value(debugger, made->value);
        char text[LINE_BYTES] = "";
        append_lane(text, debugger, made, (uint32_t)array_place(&array, 0));
        PUSH(&debugger->scratch, values,
             (PastValue){place ? place->location.line : 0, arena_format(&debugger->scratch, "%s", text)});
    }
    return values;
}
