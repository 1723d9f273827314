/* Which values are the source's variables. The front end gives an assignment's name to every op on the way to
 * it. */
#include "ir/ir.h"

#include <ctype.h>

static const char *name_at(const Location *location) { return location ? location->name : NULL; }

/* An assignment's own op comes last, and starts no later in the text than the others. */
static bool leads_to(const Location *step, const Location *later) {
    return later && same_text(step->name, later->name) && later->line <= step->line;
}

void ir_find_variables(const IrRegion *region) {
    EACH (block, region->blocks) {
        EACH (argument, (*block)->arguments)
            (*argument)->variable = name_at((*argument)->location);
        const Location *assignment = NULL;
        for (uint32_t i = (*block)->ops.count; i-- > 0;) {
            const IrOp *op = (*block)->ops.items[i];
            EACH (inner, op->regions)
                ir_find_variables(*inner);
            if (op->results.count != 1 || !name_at(op->location) || leads_to(op->location, assignment))
                continue;
            ir_result(op)->variable = op->location->name;
            assignment = op->location;
        }
    }
}

size_t ir_loop_variable_length(const IrValue *argument) {
    const char *spelling = argument->spelling ? argument->spelling : "";
    const size_t length = strlen(spelling);
    size_t stem = length;
    while (stem && isdigit((unsigned char)spelling[stem - 1]))
        stem--;
    if (!stem || (starts_with(spelling, "arg") && isdigit((unsigned char)spelling[3])))
        return 0;
    return stem < length && stem > 1 && spelling[stem - 1] == '_' ? stem - 1 : length;
}

const char *ir_argument_name(const IrFunction *kernel, uint32_t index) {
    const IrValue *argument = ir_entry(&kernel->body)->arguments.items[index];
    return argument->location && argument->location->name ? argument->location->name : argument->spelling;
}
