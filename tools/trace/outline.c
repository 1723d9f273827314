/* What is known of a kernel before it runs: its lines, its variables, and the work in each op. */
#include "tools/trace/trace.h"

enum { LARGEST_SOURCE = 1 << 20, MOST_OP_NAMES = 8 };

static Line *line_at(Tracer *tracer, const Location *location) {
    char key[1024];
    snprintf(key, sizeof key, "%u %s", location->line, location->file);
    Line *line = table_find(&tracer->lines_by_place, key, strlen(key));
    if (!line) {
        line = arena_copy(&tracer->base.arena, &(Line){tracer->lines.count, location}, sizeof *line);
        *table_place(&tracer->base.arena, &tracer->lines_by_place, key, strlen(key)) = line;
        PUSH(&tracer->base.arena, tracer->lines, line);
    }
    return line;
}

static const CallPlace *place_at(Tracer *tracer, const Location *location) {
    location = kernel_users_location(location);
    if (!location)
        return NULL;
    const CallPlace *caller = place_at(tracer, location->caller);
    if (!location->line)
        return caller;
    Line *line = line_at(tracer, location);
    const void *key[] = {line, caller};
    CallPlace *place = table_find(&tracer->places_by_line, (const void *)key, sizeof key);
    if (!place) {
        place =
            arena_copy(&tracer->base.arena, &(CallPlace){tracer->places.count, line, caller}, sizeof *place);
        *table_place(&tracer->base.arena, &tracer->places_by_line, (const void *)key, sizeof key) = place;
        PUSH(&tracer->base.arena, tracer->places, place);
    }
    return place;
}

/* Flops */

static uint64_t flops_of(const IrOp *op);

static uint64_t flops_within(const IrOp *op) {
    uint64_t flops = 0;
    EACH (block, op->regions.items[0]->blocks)
        EACH (inner, (*block)->ops)
            flops += flops_of(*inner);
    return flops;
}

static uint64_t flops_of(const IrOp *op) {
    if (!op->results.count || !op->operands.count)
        return 0;
    const IrType *result = ir_result(op)->type, *first = ir_operand(op, 0)->type;
    if (op->code == IR_DOT)
        return 2ULL * result->count * first->shape[first->rank - 1];
    if (op->code == IR_DOT_SCALED)
        return 2ULL * result->count * ir_scaled_factor(op, 0).depth;
    if (ir_has_trait(op, IR_COMBINES))
        return flops_within(op) * (first->count - (op->code == IR_REDUCE ? result->count : 0));
    const bool is_arithmetic = ir_family(op) == IR_ELEMENTWISE && element_is_float(result->element) &&
                               !ir_has_trait(op, IR_CONVERTS) && op->code != IR_SELECT;
    return is_arithmetic ? (uint64_t)result->count << (op->code == IR_FMA) : 0;
}

/* Variables */

static uint32_t position_in(IrValueList values, const IrValue *value) {
    uint32_t position = 0;
    while (values.items[position] != value)
        position++;
    return position;
}

/* The argument that a pointer is derived from. A loop's is taken to be the one that it starts with. */
static int provenance_of(const Tracer *tracer, const IrValue *value) {
    while (value->type->pointee) {
        if (tracer->variable_of[value->id])
            return tracer->variable_of[value->id]->provenance;
        const IrOp *op = value->definition ? value->definition : value->block->region->owner;
        const uint32_t position =
            position_in(value->definition ? op->results : value->block->arguments, value);
        if (!op)
            return value->block->index ? PROVENANCE_UNKNOWN : (int)position;
        if (op->code == IR_FOR)
            value = ir_operand(op, position + (value->definition ? 3 : 2));
        else if (op->code == IR_ADDPTR || op->code == IR_BITCAST ||
                 (ir_family(op) == IR_MOVE && op->operands.count == 1))
            value = ir_operand(op, 0);
        else
            break;
    }
    return PROVENANCE_UNKNOWN;
}

static const TracedVariable *add_variable(Tracer *tracer, const IrValue *value, const char *name,
                                          const CallPlace *place, const AccessSite *site) {
    const TracedVariable variable = {tracer->variables.count,      value, name,
                                     place ? place->caller : NULL, site,  provenance_of(tracer, value)};
    PUSH(&tracer->base.arena, tracer->variables,
         (TracedVariable *)arena_copy(&tracer->base.arena, &variable, sizeof variable));
    return LAST(tracer->variables);
}

static const char *name_of_carried(Tracer *tracer, const IrValue *value, const IrValue *initial) {
    const size_t length = ir_loop_variable_length(value);
    if (value->variable || !length)
        return value->variable;
    if (initial && initial->variable && same_text(initial->variable, value->spelling))
        return value->spelling;
    return arena_text(&tracer->base.arena, value->spelling, length);
}

static void name_value(Tracer *tracer, const IrOp *op, const IrValue *value, const char *name,
                       const AccessSite *site) {
    const Location *location = op->location;
    if (kernel_users_location(location) != location)
        name = NULL; /* one of Triton's own library */
    else if (!name && location && value->spelling &&
             same_text(location->file, tracer->base.launch->kernel->file))
        name = arena_format(&tracer->base.arena, "%%%s", value->spelling);
    if (name || site)
        tracer->variable_of[value->id] = add_variable(tracer, value, name, place_at(tracer, location), site);
}

static void name_loop_values(Tracer *tracer, const IrOp *op) {
    const bool counts = op->code == IR_FOR;
    const IrValueList arguments = ir_body(op, 0)->arguments;
    for (uint32_t i = 0; i < arguments.count; i++) {
        const IrValue *initial = !counts ? ir_operand(op, i) : i ? ir_operand(op, i + 2) : NULL;
        const char *name = name_of_carried(tracer, arguments.items[i], initial);
        name_value(tracer, op, arguments.items[i], name, NULL);
        if (initial && op->results.count + counts == arguments.count)
            name_value(tracer, op, op->results.items[i - counts], name, NULL);
    }
}

/* The walk */

const TracedOp *tracer_op_info(const Tracer *tracer, const IrOp *op) {
    return table_find(&tracer->info_by_op, (const void *)&op, sizeof op);
}

static void outline_op(Tracer *tracer, const IrOp *op, uint32_t loop_depth, const AccessSite *site) {
    TracedOp *info = NEW(&tracer->base.arena, TracedOp);
    *info = (TracedOp){place_at(tracer, op->location), loop_depth, flops_of(op)};
    *table_place(&tracer->base.arena, &tracer->info_by_op, (const void *)&op, sizeof op) = info;
    Line *line = info->place ? info->place->line : NULL;
    if (line && line->op_names.count < MOST_OP_NAMES && op->code != IR_CONSTANT)
        PUSH(&tracer->base.arena, line->op_names, ir_name(op));
    if (site && site->data)
        info->stored = add_variable(tracer, site->data, NULL, info->place, site);
    if (ir_has_trait(op, IR_LOOP))
        name_loop_values(tracer, op);
    EACH (result, op->results) {

        if (!ir_has_trait(op, IR_LOOP))
            name_value(tracer, op, *result, (*result)->variable, info->stored ? NULL : site);
    }
}

static void outline_region(Tracer *tracer, const IrRegion *region, uint32_t loop_depth, const Table *sites) {
    tracer->most_loops = MAX(tracer->most_loops, loop_depth);
    EACH (block, region->blocks) {
        EACH (op, (*block)->ops) {
            outline_op(tracer, *op, loop_depth, table_find(sites, (const void *)op, sizeof *op));
            if (!ir_has_trait(*op, IR_COMBINES))
                EACH (inner, (*op)->regions)
                    outline_region(tracer, *inner, loop_depth + ir_has_trait(*op, IR_LOOP), sites);
        }
    }
}

void tracer_outline_kernel(Tracer *tracer) {
    const AccessSites sites = plan_sites(tracer->base.plan);
    Table sites_by_op = {0};
    EACH (site, sites)
        *table_place(&tracer->base.arena, &sites_by_op, (const void *)&(*site)->op, sizeof(IrOp *)) =
            (void *)*site;
    tracer->variable_of =
        NEW_ARRAY(&tracer->base.arena, const TracedVariable *, plan_value_count(tracer->base.plan));
    outline_region(tracer, &plan_function(tracer->base.plan)->body, 0, &sites_by_op);
}

/* As JSON */

/* Launches share one list of files, in which a name may come with several texts. */
static json_int_t number_source(const Kernel *kernel, const char *file, json_t *sources) {
    const char *text = kernel_source(kernel, file);
    json_t *source = json_pack("{so so?}", "name", report_json_text(file), "text",
                               text && strlen(text) <= LARGEST_SOURCE ? report_json_text(text) : NULL);
    size_t number = 0;
    while (number < json_array_size(sources) && !json_equal(json_array_get(sources, number), source))
        number++;
    if (number == json_array_size(sources))
        json_array_append(sources, source);
    json_decref(source);
    return (json_int_t)number;
}

static json_t *describe_line(const Line *line, json_int_t source) {
    json_t *ops = json_array();
    EACH (name, line->op_names)
        json_array_append_new(ops, json_string(*name));
    return json_pack("{sI sI so sf sf sf sf sf sf sf}", "source", source, "number",
                     (json_int_t)line->location->line, "ops", ops, "loaded", (double)line->loaded_bytes,
                     "stored", (double)line->stored_bytes, "flops", (double)line->flops, "lanes",
                     (double)line->lanes, "masked", (double)line->masked_lanes, "activeBytes",
                     (double)line->active_bytes, "runs", (double)line->runs);
}

static json_t *describe_lines(const Tracer *tracer, json_t *sources) {
    json_t *lines = json_array();
    const char *file = NULL;
    json_int_t source = 0;
    EACH (line, tracer->lines) {
        if (!file || !same_text(file, (*line)->location->file)) {
            file = (*line)->location->file;
            source = number_source(tracer->base.launch->kernel, file, sources);
        }
        json_array_append_new(lines, describe_line(*line, source));
    }
    return lines;
}

static json_t *number_of_place(const CallPlace *place) { return place ? json_integer(place->number) : NULL; }

static json_t *shape_of(const IrType *type) {
    json_t *shape = json_array();
    for (uint32_t axis = 0; axis < type->rank; axis++)
        json_array_append_new(shape, json_integer(type->shape[axis]));
    return shape;
}

static json_t *describe_variable(const TracedVariable *variable) {
    const IrType *type = variable->value->type;
    const char *kind = type->kind == IR_BLOCK_POINTER ? "block pointer"
                       : type->kind == IR_DESCRIPTOR  ? "descriptor"
                       : type->pointee                ? "pointer"
                                                      : ELEMENTS[type->element].user_name;
    return json_pack("{so? ss so so? so?}", "name", variable->name ? report_json_text(variable->name) : NULL,
                     "type", kind, "shape", shape_of(type), "caller", number_of_place(variable->caller),
                     "site", variable->site ? json_integer(variable->site->number) : NULL);
}

static json_t *describe_site(const Tracer *tracer, const AccessSite *site) {
    const char *kind = !ir_has_trait(site->op, IR_WRITES) ? "load"
                       : ir_has_trait(site->op, IR_READS) ? "atomic"
                                                          : "store";
    return json_pack("{ss so so?}", "kind", kind, "shape", shape_of(site->block), "place",
                     number_of_place(tracer_op_info(tracer, site->op)->place));
}

void tracer_describe_outline(const Tracer *tracer, json_t *entry, json_t *sources) {
    json_t *places = json_array(), *variables = json_array(), *sites = json_array();
    EACH (place, tracer->places)
        json_array_append_new(places, json_pack("{sI so?}", "line", (json_int_t)(*place)->line->number,
                                                "caller", number_of_place((*place)->caller)));
    EACH (variable, tracer->variables)
        json_array_append_new(variables, describe_variable(*variable));
    const AccessSites own_sites = plan_sites(tracer->base.plan);
    EACH (site, own_sites)
        json_array_append_new(sites, describe_site(tracer, *site));
    json_object_set_new(entry, "lines", describe_lines(tracer, sources));
    json_object_set_new(entry, "places", places);
    json_object_set_new(entry, "variables", variables);
    json_object_set_new(entry, "sites", sites);
}
