/* Inlining forgets calls and their parameters, so this walks the original functions in step with the literal
 * kernel. The IR does not name copies, tuples or the results of branches: those come from the source. */
#include "tools/debug/places.h"

#include <assert.h>

enum { MAX_GAP = 256 }; /* statements without ops that are read at a stretch */

typedef struct {
    Arena *arena;
    const Kernel *kernel;
    Places places;
    const IrValue **copies; /* by the id of an original value: what stands for it in the present call */
    const char **passed;    /* by the id of a block's argument: the variable that a branch passes to it */
    Table statements_by_file;
} PlaceWalk;

/* How far the walk has come in one function. */
typedef struct {
    Place place;
    Statements statements; /* empty without the source */
    bool is_library;
    uint32_t counter_line; /* of the loop whose body this is */
    IrOpList ops;          /* of the present statement, so far */
} Scope;

/* The next op of a literal block. */
typedef IrOp *const *Cursor;

const Variable *places_find_variable(const Variable *newest, Text name) {
    while (newest && !text_is(name, newest->name))
        newest = newest->older;
    return newest;
}

static void bind(PlaceWalk *walk, Scope *scope, const char *name, const IrValue *value) {
    if (!name || !*name || (scope->is_library && *name != '%'))
        return;
    scope->place.variables =
        arena_copy(walk->arena, &(Variable){name, value, scope->place.variables}, sizeof(Variable));
    if (!value || *name == '%')
        return;
    PUSH(walk->arena, walk->places.bindings, (VariableBinding){scope->place.call, name, value});
    if (!walk->places.names[value->id])
        walk->places.names[value->id] = name;
}

static void bind_text(PlaceWalk *walk, Scope *scope, Text name, const IrValue *value) {
    bind(walk, scope, arena_text(walk->arena, name.start, text_length(name)), value);
}

static void pair_values(PlaceWalk *walk, Scope *scope, IrValueList originals, IrValueList copies) {
    for (uint32_t i = 0; i < originals.count; i++) {
        walk->copies[originals.items[i]->id] = copies.items[i];
        if (copies.items[i]->spelling)
            bind(walk, scope, arena_format(walk->arena, "%%%s", copies.items[i]->spelling), copies.items[i]);
    }
}

/* Assignments */

static const Statement *end_of(const Scope *scope) {
    return scope->statements.items + scope->statements.count;
}

static const Statement *statement_at(const Scope *scope, uint32_t line) {
    const Statement *found = scope->statements.count ? statement_from(scope->statements, line) : NULL;
    return found && found < end_of(scope) && found->line <= line ? found : NULL;
}

static bool is_assignment(const Scope *scope) {
    const Statement *statement = statement_at(scope, scope->place.location.line);
    return statement && statement_read_assignment(statement).target_count;
}

static const IrValue *only_result(const PlaceWalk *walk, const IrOp *op) {
    return op->results.count == 1 ? walk->copies[ir_result(op)->id] : NULL;
}

static const IrValue *value_of_part(const PlaceWalk *walk, const Scope *scope, const Statement *statement,
                                    Text part) {
    for (uint32_t i = scope->ops.count; i-- > 0;) {
        const IrOp *op = scope->ops.items[i];
        const char *at = op->location ? statement_character_at(statement, op->location) : NULL;
        if (at && at >= part.start && at < part.end)
            return only_result(walk, op);
    }
    const Variable *copied = places_find_variable(scope->place.variables, statement_copied_name(part));
    return copied ? copied->value : NULL;
}

static void assign(PlaceWalk *walk, Scope *scope, const Statement *statement) {
    const Assignment assignment = statement_read_assignment(statement);
    const IrOp *last = scope->ops.count ? LAST(scope->ops) : NULL;
    const uint32_t count = assignment.target_count;
    const IrValue *values[MAX_TARGETS] = {0};
    if (!assignment.value_count && statement->line != scope->counter_line)
        return;
    for (uint32_t i = 0; i < count; i++) {
        if (last && assignment.value_count <= 1)
            values[i] = last->results.count == count ? walk->copies[last->results.items[i]->id] : NULL;
        else if (assignment.value_count == count)
            values[i] = value_of_part(walk, scope, statement, assignment.values[i]);
    }
    for (uint32_t i = 0; i < count; i++)
        bind_text(walk, scope, assignment.targets[i], values[i]);
}

static void end_statement(PlaceWalk *walk, Scope *scope) {
    const Statement *statement = statement_at(scope, scope->place.location.line);
    if (statement && scope->ops.count)
        assign(walk, scope, statement);
    scope->ops = (IrOpList){0};
}

typedef enum { NO, MAYBE, YES } Certainty;

/* Only `FLAG:` and `not FLAG:` are understood, for a constant of the function. */
static Certainty judge_condition(const Scope *scope, const char *text) {
    const bool is_negated = starts_with(text, "not ");
    const Text name = statement_leading_name(text + (is_negated ? strlen("not ") : 0));
    if (*name.end != ':')
        return MAYBE;
    EACH (constant, scope->place.call->constants)
        if (text_is(name, constant->name) &&
            (same_text(constant->text, "True") || same_text(constant->text, "False")))
            return (*constant->text == 'T') != is_negated ? YES : NO;
    return MAYBE;
}

/* Whether the block under a statement without ops ran. `*is_open` is whether an `else` still might. */
static Certainty judge_branch(const Scope *scope, const Statement *header, Certainty *is_open) {
    const Text word = statement_leading_name(header->text.start);
    if (text_is(word, "if"))
        *is_open = YES;
    else if (!text_is(word, "elif") && !text_is(word, "else"))
        return NO;
    const Certainty holds = text_is(word, "else") ? YES : judge_condition(scope, skip_blanks(word.end));
    const Certainty runs = MIN(*is_open, holds);
    *is_open = MIN(*is_open, (Certainty)(YES - holds));
    return runs;
}

/* Better no value than one that a copy may have replaced. */
static void doubt(PlaceWalk *walk, Scope *scope, const Statement *statement) {
    Scope copied = *scope;
    assign(walk, &copied, statement);
    const Variable *const before = scope->place.variables;
    for (const Variable *copy = copied.place.variables; copy != before; copy = copy->older) {
        const Variable *old = places_find_variable(before, whole_text(copy->name));
        if (copy->value && old && old->value != copy->value)
            bind(walk, scope, copy->name, NULL);
    }
}

/* Between two statements that ran, those without ops ran too, unless they are in a branch of their own. */
static void assign_between(PlaceWalk *walk, Scope *scope, const Statement *before, const Statement *after) {
    const Statement *header = before;
    Certainty is_open = NO, branch = NO;
    uint32_t indent = before->indent;
    for (const Statement *at = before + 1; at < after; at++) {
        bool encloses_next = at->indent <= after->indent;
        for (const Statement *later = at + 1; encloses_next && later < after; later++)
            encloses_next = later->indent >= at->indent;
        if (at->indent <= indent || encloses_next) {
            branch = judge_branch(scope, header = at, &is_open);
            assign(walk, scope, at);
        } else if (branch == YES && at->indent == header[1].indent) {
            assign(walk, scope, at);
        } else if (branch != NO) {
            doubt(walk, scope, at);
        }
        indent = MIN(indent, at->indent);
    }
}

static void move_to(PlaceWalk *walk, Scope *scope, const Location *location) {
    location = kernel_users_location(location);
    if (scope->is_library || !location || !location->file || location->line == scope->place.call->first_line)
        return;
    const bool is_own_file = same_text(location->file, scope->place.location.file);
    const Statement *before = statement_at(scope, scope->place.location.line);
    const Statement *after = is_own_file ? statement_at(scope, location->line) : NULL;
    const uint32_t line = after ? after->line : location->line;
    if (line == scope->place.location.line)
        return;
    end_statement(walk, scope);
    if (before && after && before < after && after - before < MAX_GAP)
        assign_between(walk, scope, before, after);
    if (!is_own_file) /* Triton's optimizer has inlined a call */
        scope->statements = (Statements){0};
    scope->place.location = (Location){.file = location->file, .line = line, .caller = location->caller};
    scope->place.last_line = after ? after->last_line : line;
}

/* Control flow */

static Scope walk_region(PlaceWalk *walk, Scope scope, const IrRegion *region, const IrRegion *literal);

static const char *name_of(const Scope *scope, const IrValue *value) {
    for (const Variable *variable = scope->place.variables; variable; variable = variable->older)
        if (variable->value == value && *variable->name != '%')
            return variable->name;
    return NULL;
}

/* A number is part of the name unless there is a variable without it. */
static const char *name_in_loop(PlaceWalk *walk, const Scope *scope, const IrValue *argument) {
    const char *spelling = argument->spelling;
    const size_t length = ir_loop_variable_length(argument);
    if (length && places_find_variable(scope->place.variables, (Text){spelling, spelling + length}))
        return arena_text(walk->arena, spelling, length);
    return length ? spelling : NULL;
}

static void walk_loop(PlaceWalk *walk, Scope *scope, const IrOp *op, const IrOp *literal) {
    const Statement *header = statement_at(scope, scope->place.location.line);
    const uint32_t counters = op->code == IR_FOR;
    const IrValueList carried = ir_body(literal, 0)->arguments;
    for (uint32_t region = 0; region < op->regions.count; region++) {
        Scope body = *scope;
        const IrValueList arguments = ir_body(literal, region)->arguments;
        body.counter_line = counters ? scope->place.location.line : 0;
        for (uint32_t i = 0; i < MIN(arguments.count, carried.count); i++) {
            if (i < counters && header && statement_read_assignment(header).target_count)
                bind_text(walk, &body, statement_read_assignment(header).targets[0], arguments.items[i]);
            else
                bind(walk, &body, name_in_loop(walk, scope, carried.items[i]), arguments.items[i]);
        }
        walk_region(walk, body, op->regions.items[region], literal->regions.items[region]);
    }
    /* A turn may end with a copy, which makes no op. */
    const IrValueList yielded = ir_terminator(ir_body(literal, op->regions.count - 1))->operands;
    Scope turn_end = *scope;
    for (uint32_t i = 0; i < yielded.count && i + counters < carried.count; i++)
        bind(walk, &turn_end, name_in_loop(walk, scope, carried.items[i + counters]), yielded.items[i]);
    for (uint32_t i = 0; i < literal->results.count && i + counters < carried.count; i++)
        bind(walk, scope, name_in_loop(walk, scope, carried.items[i + counters]), literal->results.items[i]);
}

static bool has_bound(const Variable *newest, const char *name, const IrValue *value) {
    while (newest && !(newest->value == value && same_text(newest->name, name)))
        newest = newest->older;
    return newest != NULL;
}

/* The variables at the end of a branch, and those that the rest of the `if` statement might copy. */
static const Variable *walk_branch(PlaceWalk *walk, const Scope *scope, const IrOp *op, const IrOp *literal,
                                   uint32_t region) {
    const Statement *header = statement_at(scope, scope->place.location.line);
    Scope end = walk_region(walk, *scope, op->regions.items[region], literal->regions.items[region]);
    const Statement *at = header ? statement_at(&end, end.place.location.line) : NULL;
    const Statement *const limit = at ? at + MIN(end_of(&end) - at, MAX_GAP) : NULL;
    while (at && ++at < limit && (at->indent > header->indent || starts_with(at->text.start, "el")))
        assign(walk, &end, at);
    return end.place.variables;
}

/* A result belongs to the variable that holds, in each branch, what that branch yields. */
static void walk_if(PlaceWalk *walk, Scope *scope, const IrOp *op, const IrOp *literal) {
    const Variable *before = scope->place.variables;
    const Variable *ends[] = {walk_branch(walk, scope, op, literal, 0),
                              walk_branch(walk, scope, op, literal, 1)};
    for (uint32_t i = 0; i < literal->results.count; i++) {
        for (uint32_t own = 0; own < 2; own++) {
            const IrValue *yielded = ir_operand(ir_terminator(ir_body(literal, own)), i);
            const IrValue *other = ir_operand(ir_terminator(ir_body(literal, !own)), i);
            for (const Variable *variable = ends[own]; variable != before; variable = variable->older)
                if (variable->value == yielded && has_bound(ends[!own], variable->name, other) &&
                    *variable->name != '%')
                    bind(walk, scope, variable->name, literal->results.items[i]);
        }
    }
}

/* Calls */

static Place *keep_place(PlaceWalk *walk, const Scope *scope) {
    Place *place = arena_copy(walk->arena, &scope->place, sizeof *place);
    PUSH(walk->arena, walk->places.all, place);
    return place;
}

static void place_op(PlaceWalk *walk, const Scope *scope, const IrOp *literal) {
    Place *place = keep_place(walk, scope);
    *table_place(walk->arena, &walk->places.by_op, (const void *)&literal, sizeof literal) = place;
}

static Statements statements_of(PlaceWalk *walk, const char *file) {
    const char *source = kernel_source(walk->kernel, file);
    void **known = table_place(walk->arena, &walk->statements_by_file, file, strlen(file) + 1);
    if (!*known) {
        const Statements all =
            statement_split(walk->arena, source && source != walk->kernel->text ? source : "");
        *known = arena_copy(walk->arena, &all, sizeof all);
    }
    return *(const Statements *)*known;
}

/* Triton's symbol for a helper is `module.name__types`. */
static const char *function_name(PlaceWalk *walk, const IrFunction *function) {
    const char *name = function->name, *first_dot = strchr(name, '.');
    const char *types = first_dot ? strstr(first_dot + 2 - !first_dot[1], "__") : NULL;
    if (!types)
        return name;
    return strrchr(arena_text(walk->arena, name, (size_t)(types - name)), '.') + 1;
}

static NamedTexts constants_of(PlaceWalk *walk, const IrFunction *function) {
    static const char prefix[] = "tilesim.constant.";
    NamedTexts constants = {0};
    if (function == walk->kernel->original)
        EACH (constant, walk->kernel->constants)
            PUSH(walk->arena, constants, *constant);
    EACH (attribute, function->holder->attributes)
        if (starts_with(attribute->name, prefix))
            PUSH(walk->arena, constants, (NamedText){attribute->name + strlen(prefix), attribute->text});
    return constants;
}

static Scope enter_function(PlaceWalk *walk, const IrFunction *function, const Place *site) {
    const Location *location = function->location;
    const Location start = {.file = location && location->file ? location->file : walk->kernel->file,
                            .line = location ? location->line : 0};
    const Call call = {function_name(walk, function), start.line, site ? site->call->depth + 1 : 0, site,
                       constants_of(walk, function)};
    return (Scope){.place = {start, start.line, arena_copy(walk->arena, &call, sizeof call)},
                   .statements = statements_of(walk, start.file)};
}

static void walk_ops(PlaceWalk *walk, Scope *scope, const IrBlock *block, Cursor *cursor);

static void walk_call(PlaceWalk *walk, Scope *scope, const IrOp *op, Cursor *cursor) {
    const char *symbol = ir_text(op, "callee");
    const IrFunction *callee = table_find(&walk->kernel->module->functions_by_name, symbol, strlen(symbol));
    const IrBlock *entry = ir_entry(&callee->body);
    Scope inner = {.place = scope->place, .is_library = true};
    if (!scope->is_library && !starts_with(symbol, "triton.language."))
        inner = enter_function(walk, callee, keep_place(walk, scope));
    for (uint32_t i = 0; i < op->operands.count; i++) {
        const IrValue *parameter = entry->arguments.items[i];
        walk->copies[parameter->id] = walk->copies[ir_operand(op, i)->id];
        bind(walk, &inner, parameter->variable, walk->copies[parameter->id]);
    }
    if (ir_terminator(entry)->code != IR_RETURN) {
        const IrOp *wrapper = *(*cursor)++;
        place_op(walk, scope, wrapper);
        walk_region(walk, inner, &callee->body, wrapper->regions.items[0]);
        pair_values(walk, scope, op->results, wrapper->results);
        return;
    }
    walk_ops(walk, &inner, entry, cursor);
    for (uint32_t i = 0; i < op->results.count; i++)
        walk->copies[op->results.items[i]->id] = walk->copies[ir_operand(ir_terminator(entry), i)->id];
    if (op->results.count == 1 && ir_result(op)->variable && ir_result(op)->type->kind == IR_BLOCK) {
        place_op(walk, scope, **cursor);
        pair_values(walk, scope, op->results, (*(*cursor)++)->results);
    }
}

/* Blocks */

static void walk_op(PlaceWalk *walk, Scope *scope, const IrOp *op, const IrOp *literal) {
    assert(literal->code == op->code);
    place_op(walk, scope, literal);
    const IrOpList ops = scope->ops;
    scope->ops = (IrOpList){0};
    if (ir_has_trait(op, IR_LOOP))
        walk_loop(walk, scope, op, literal);
    else if (op->code == IR_IF)
        walk_if(walk, scope, op, literal);
    else if (op->code == IR_EXECUTE_REGION)
        walk_region(walk, *scope, op->regions.items[0], literal->regions.items[0]);
    scope->ops = ops;
    pair_values(walk, scope, op->results, literal->results);
}

/* A loop that counts down runs upwards in the IR, and two ops with stray locations make `end - i + start`. */
static uint32_t count_counter_ops(const IrBlock *block) {
    const IrOp *loop = block->region->owner;
    if (!loop || loop->code != IR_FOR || block->ops.count < 3)
        return 0;
    const IrOp *first = block->ops.items[0], *second = block->ops.items[1];
    const bool reverses = first->code == IR_SUBI && ir_operand(first, 0) == ir_operand(loop, 1) &&
                          ir_operand(first, 1) == block->arguments.items[0] && second->code == IR_ADDI &&
                          ir_operand(second, 1) == ir_operand(loop, 0);
    return reverses ? 2 : 0;
}

/* All but the terminator. */
static void walk_ops(PlaceWalk *walk, Scope *scope, const IrBlock *block, Cursor *cursor) {
    for (Cursor op = block->ops.items; *op != ir_terminator(block); op++) {
        if (op >= block->ops.items + count_counter_ops(block))
            move_to(walk, scope, (*op)->location);
        if ((*op)->code == IR_CALL)
            walk_call(walk, scope, *op, cursor);
        else
            walk_op(walk, scope, *op, *(*cursor)++);
        PUSH(walk->arena, scope->ops, *op);
        if ((*op)->results.count == 1 && !ir_has_trait(*op, IR_LOOP) && !is_assignment(scope))
            bind(walk, scope, ir_result(*op)->variable, only_result(walk, *op));
    }
    end_statement(walk, scope);
}

static void walk_terminator(PlaceWalk *walk, Scope *scope, const IrOp *op) {
    if (op->code == IR_CONDITION || op->code == IR_COND_BR) {
        move_to(walk, scope, op->location);
        place_op(walk, scope, op);
    }
    EACH (successor, op->successors) {
        for (uint32_t i = 0; i < successor->operand_count; i++) {
            const char **name = &walk->passed[successor->block->arguments.items[i]->id];
            *name = *name ? *name : name_of(scope, ir_operand(op, successor->first_operand + i));
        }
    }
}

/* Returns the scope at the end of the entry block. */
static Scope walk_region(PlaceWalk *walk, Scope scope, const IrRegion *region, const IrRegion *literal) {
    Scope *ends = NEW_ARRAY(walk->arena, Scope, literal->blocks.count);
    uint32_t index = 0;
    EACH (block, region->blocks) {
        if (!(*block)->dominator)
            continue;
        const IrBlock *copy = literal->blocks.items[index];
        Scope *own = &ends[index];
        *own = index++ ? ends[copy->dominator->index] : scope;
        if (copy->arguments.count)
            pair_values(walk, own, (*block)->arguments, copy->arguments);
        for (uint32_t i = 0; i < copy->arguments.count; i++)
            bind(walk, own, walk->passed[copy->arguments.items[i]->id], copy->arguments.items[i]);
        Cursor cursor = copy->ops.items;
        walk_ops(walk, own, *block, &cursor);
        walk_terminator(walk, own, ir_terminator(copy));
    }
    return ends[0];
}

Places places_find(Arena *arena, const Kernel *kernel, const Plan *plan) {
    const uint32_t values = plan_value_count(plan);
    const IrRegion *body = &plan_function(plan)->body;
    PlaceWalk walk = {arena, kernel, .places.names = NEW_ARRAY(arena, const char *, values),
                      .copies = NEW_ARRAY(arena, const IrValue *, values),
                      .passed = NEW_ARRAY(arena, const char *, values)};
    Scope scope = enter_function(&walk, kernel->original, NULL);
    for (uint32_t i = 0; i < ir_entry(body)->arguments.count; i++) {
        const char *name = ir_argument_name(kernel->original, i);
        /* A descriptor's shape and strides may bear its name. */
        if (!places_find_variable(scope.place.variables, whole_text(name)))
            bind(&walk, &scope, name, ir_entry(body)->arguments.items[i]);
    }
    walk.places.start = scope.place;
    scope = walk_region(&walk, scope, &kernel->original->body, body);
    if (body->blocks.count == 1)
        walk.places.end = arena_copy(arena, &scope.place, sizeof scope.place);
    return walk.places;
}
