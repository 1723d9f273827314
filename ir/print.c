/* Writes a function as TTIR that both this parser and Triton's accept. */
#include "ir/ir.h"
#include "ir/syntax.h"
#include "support/number.h"

#include <inttypes.h>

typedef struct {
    FILE *out;
    int indent;
} Printer;

static void print_string(FILE *out, const char *text) {
    fputc('"', out);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            fprintf(out, "\\%02X", *c);
        else
            fputc(*c, out);
    }
    fputc('"', out);
}

static bool is_identifier(const char *text) {
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return length && !text[length] && (*text < '0' || *text > '9');
}

static void print_symbol(FILE *out, const char *name) {
    fputc('@', out);
    if (is_identifier(name))
        fputs(name, out);
    else
        print_string(out, name);
}

static void print_place(FILE *out, const Location *location) {
    if (location->name)
        print_string(out, location->name);
    if (!location->file)
        return;
    fputs(location->name ? "(" : "", out);
    print_string(out, location->file);
    fprintf(out, ":%u:%u%s", location->line, location->column, location->name ? ")" : "");
}

static void print_location(FILE *out, const Location *location) {
    if (!location)
        return;
    unsigned open = 1;
    fputs(" loc(", out);
    for (; location->caller; location = location->caller, open++) {
        fputs("callsite(", out);
        print_place(out, location);
        fputs(" at ", out);
    }
    print_place(out, location);
    while (open--)
        fputc(')', out);
}

static void print_value(FILE *out, const IrValue *value) {
    const char *name = value->location ? value->location->name : NULL;
    if (name && is_identifier(name))
        fprintf(out, "%%%s_%u", name, value->id);
    else
        fprintf(out, "%%%u", value->id);
}

static void print_values(FILE *out, IrValueList values, uint32_t first, uint32_t end) {
    for (uint32_t i = first; i < end; i++) {
        fputs(i > first ? ", " : "", out);
        print_value(out, values.items[i]);
    }
}

static void print_types(FILE *out, IrValueList values, uint32_t first, uint32_t end) {
    for (uint32_t i = first; i < end; i++)
        fprintf(out, "%s%s", i > first ? ", " : "", values.items[i]->type->name);
}

static void print_arrow_results(FILE *out, const IrOp *op) {
    fputs(" -> (", out);
    print_types(out, op->results, 0, op->results.count);
    fputc(')', out);
}

static void print_function_type(FILE *out, const IrOp *op) {
    fputc('(', out);
    print_types(out, op->operands, 0, op->operands.count);
    fputc(')', out);
    print_arrow_results(out, op);
}

static void print_attributes(FILE *out, const IrOp *op) {
    if (op->attribute_text)
        fprintf(out, "%s%s", *op->attribute_text == ',' ? "" : " ", op->attribute_text);
}

static void print_arguments(FILE *out, const IrBlock *block) {
    fputc('(', out);
    EACH (argument, block->arguments) {
        fputs(argument == block->arguments.items ? "" : ", ", out);
        print_value(out, *argument);
        fprintf(out, ": %s", (*argument)->type->name);
        Location location = (*argument)->location ? *(*argument)->location : (Location){0};
        const char *spelling = (*argument)->spelling;
        if (!location.name && !block->region->owner && !block->index && spelling && is_identifier(spelling))
            location.name = spelling; /* --arg finds a parameter by it */
        print_location(out, location.name || (*argument)->location ? &location : NULL);
    }
    fputc(')', out);
}

/* Ops that follow their row of the op table */

static void print_bare_attribute(FILE *out, const IrOp *op, const char *name) {
    bool is_string = same_text(name, "asm") || same_text(name, "message") || same_text(name, "prefix");
    if (same_text(name, "callee"))
        print_symbol(out, ir_text(op, name));
    else if (is_string || !is_identifier(ir_text(op, name)))
        print_string(out, ir_text(op, name));
    else
        fputs(ir_text(op, name), out);
}

static void print_operand_types(FILE *out, const IrOp *op, const char *which) {
    uint32_t count = op->operands.count;
    if (same_text(which, "*") || same_text(which, "rest")) {
        print_types(out, op->operands, *which == 'r', count);
    } else if (same_text(which, "factors")) {
        print_types(out, op->operands, 0, 1U + op->scaled[0]);
        fputs(" * ", out);
        print_types(out, op->operands, 1U + op->scaled[0], count - 1);
    } else {
        fputs(ir_operand(op, *which == 'l' ? count - 1 : *which == '1')->type->name, out);
    }
}

/* How many operands a directive stands for, when `printed` of them are out. */
static uint32_t operand_count(const IrOp *op, const char *directive, uint32_t printed) {
    if (directive[1] != 'r')
        return directive[1] == '*' ? op->operands.count - printed : 1;
    const IrType *first = ir_operand(op, 0)->type;
    return first->kind == IR_BLOCK ? ir_result(op)->type->rank : first->rank;
}

static void print_directive(FILE *out, const IrOp *op, const char *directive, uint32_t *printed) {
    if (*directive == '%') {
        uint32_t first = *printed;
        *printed += operand_count(op, directive, first);
        print_values(out, op->operands, first, *printed);
    } else if (*directive == '$') {
        print_bare_attribute(out, op, directive + 1);
    } else if (*directive == 'T') {
        print_operand_types(out, op, directive + 1);
    } else if (*directive == 'R') {
        if (same_text(directive, "Rselect") && ir_operand(op, 0)->type->rank)
            fprintf(out, "%s, ", ir_operand(op, 0)->type->name);
        print_types(out, op->results, 0, directive[1] == '*' ? op->results.count : 1);
    } else if (*directive == 'F') {
        print_function_type(out, op);
    } else {
        fputs(directive, out);
    }
}

static void print_by_syntax(FILE *out, const IrOp *op) {
    const char *syntax = IR_OPS[op->code].syntax;
    uint32_t printed = 0, scales = 0;
    bool after_opener = false;
    for (Directive directive; next_directive(&syntax, directive);) {
        if (same_text(directive, "{}")) {
            print_attributes(out, op);
        } else if (same_text(directive, "scale")) {
            if (op->scaled[scales++]) {
                fputs(" scale ", out);
                print_directive(out, op, "%", &printed);
            }
        } else if (*directive == ':' && directive[1]) {
            if (op->operands.count > same_text(directive, ":Trest")) {
                fputs(" : ", out);
                print_directive(out, op, directive + 1, &printed);
            }
        } else if (*directive != '=' && !(same_text(directive, "%*") && printed == op->operands.count)) {
            fputs(after_opener || strchr(",])(", *directive) ? "" : " ", out);
            print_directive(out, op, directive, &printed);
            after_opener = strchr("[(", *directive);
        }
    }
}

/* Constants */

static void print_literal(FILE *out, IrLiteral literal, Element element) {
    char text[40];
    if (literal.is_decimal) {
        number_write_double(text, sizeof text, literal.decimal);
        fputs(text, out);
    } else if (element == ELEMENT_I1) {
        fputs(literal.bits ? "true" : "false", out);
    } else if (element_is_float(element)) {
        fprintf(out, "0x%" PRIX64, zero_extend((uint64_t)literal.bits, ELEMENTS[element].bits));
    } else {
        fprintf(out, "%" PRId64, literal.bits);
    }
}

static void print_nested(FILE *out, const IrLiteral **next, const IrType *type, uint32_t axis) {
    if (axis == type->rank) {
        print_literal(out, *(*next)++, type->element);
        return;
    }
    for (uint32_t i = 0; i < type->shape[axis]; i++) {
        fputs(i ? ", " : "[", out);
        print_nested(out, next, type, axis + 1);
    }
    fputc(']', out);
}

static void print_constant(FILE *out, const IrOp *op) {
    const IrType *type = ir_result(op)->type;
    const IrLiteral *next = op->literals.items;
    print_attributes(out, op);
    fputs(type->rank ? " dense<" : " ", out);
    print_nested(out, &next, type, op->literals.count == 1 ? type->rank : 0);
    if (type->rank || type->element != ELEMENT_I1)
        fprintf(out, "%s : %s", type->rank ? ">" : "", type->name);
}

/* Control flow */

static void print_op(Printer printer, const IrOp *op);

static void print_region(Printer printer, const IrRegion *region, bool declare_arguments) {
    fputs("{\n", printer.out);
    EACH (block, region->blocks) {
        if ((*block)->index || (declare_arguments && (*block)->arguments.count)) {
            fprintf(printer.out, "%*s^bb%u", printer.indent, "", (*block)->index);
            if ((*block)->arguments.count)
                print_arguments(printer.out, *block);
            fputs(":\n", printer.out);
        }
        EACH (op, (*block)->ops)
            print_op((Printer){printer.out, printer.indent + 2}, *op);
    }
    fprintf(printer.out, "%*s}", printer.indent, "");
}

static void print_body(Printer printer, const char *before, const IrOp *op, uint32_t region) {
    fputs(before, printer.out);
    print_region(printer, op->regions.items[region], region > 0 || ir_has_trait(op, IR_COMBINES));
}

static void print_carried(FILE *out, const IrOp *op, uint32_t first_argument, uint32_t first_operand) {
    fputc('(', out);
    for (uint32_t i = 0; first_operand + i < op->operands.count; i++) {
        fputs(i ? ", " : "", out);
        print_value(out, ir_body(op, 0)->arguments.items[first_argument + i]);
        fputs(" = ", out);
        print_value(out, ir_operand(op, first_operand + i));
    }
    fputc(')', out);
}

static void print_for(Printer printer, const IrOp *op) {
    FILE *out = printer.out;
    fputs(ir_attribute(op, "unsigned") ? " unsigned " : " ", out);
    print_value(out, ir_body(op, 0)->arguments.items[0]);
    for (uint32_t i = 0; i < 3; i++) {
        fputs((const char *[]){" = ", " to ", " step "}[i], out);
        print_value(out, ir_operand(op, i));
    }
    if (op->results.count) {
        fputs(" iter_args", out);
        print_carried(out, op, 1, 3);
        print_arrow_results(out, op);
    }
    fprintf(out, " : %s", ir_operand(op, 0)->type->name);
    print_body(printer, " ", op, 0);
    print_attributes(out, op);
}

static void print_while(Printer printer, const IrOp *op) {
    fputc(' ', printer.out);
    if (op->operands.count)
        print_carried(printer.out, op, 0, 0);
    fputs(" : ", printer.out);
    print_function_type(printer.out, op);
    print_body(printer, " ", op, 0);
    print_body(printer, " do ", op, 1);
}

static void print_branch(FILE *out, const IrOp *op) {
    if (op->code == IR_COND_BR) {
        fputc(' ', out);
        print_value(out, ir_operand(op, 0));
    }
    EACH (successor, op->successors) {
        uint32_t first = successor->first_operand, end = first + successor->operand_count;
        fprintf(out, "%s ^bb%u", op->code == IR_COND_BR ? "," : "", successor->block->index);
        if (first == end)
            continue;
        fputc('(', out);
        print_values(out, op->operands, first, end);
        fputs(" : ", out);
        print_types(out, op->operands, first, end);
        fputc(')', out);
    }
}

static void print_if_or_region(Printer printer, const IrOp *op) {
    fputs(op->operands.count ? " " : "", printer.out);
    print_values(printer.out, op->operands, 0, op->operands.count);
    if (op->results.count)
        print_arrow_results(printer.out, op);
    for (uint32_t i = 0; i < op->regions.count; i++)
        print_body(printer, i ? " else " : " ", op, i);
}

static void print_generic(Printer printer, const IrOp *op) {
    fprintf(printer.out, "\"%s\"(", ir_name(op));
    print_values(printer.out, op->operands, 0, op->operands.count);
    fputc(')', printer.out);
    print_attributes(printer.out, op);
    print_body(printer, " (", op, 0);
    fputs(") : ", printer.out);
    print_function_type(printer.out, op);
}

static void print_named(Printer printer, const IrOp *op) {
    fputs(ir_name(op), printer.out);
    switch (op->code) {
    case IR_CONSTANT: print_constant(printer.out, op); break;
    case IR_FOR: print_for(printer, op); break;
    case IR_WHILE: print_while(printer, op); break;
    case IR_IF:
    case IR_EXECUTE_REGION: print_if_or_region(printer, op); break;
    case IR_BR:
    case IR_COND_BR: print_branch(printer.out, op); break;
    default: print_by_syntax(printer.out, op);
    }
}

static void print_op(Printer printer, const IrOp *op) {
    fprintf(printer.out, "%*s", printer.indent, "");
    print_values(printer.out, op->results, 0, op->results.count);
    fputs(op->results.count ? " = " : "", printer.out);
    if (same_text(IR_OPS[op->code].syntax, SYNTAX_GENERIC))
        print_generic(printer, op);
    else
        print_named(printer, op);
    print_location(printer.out, op->location);
    fputc('\n', printer.out);
}

void ir_print(FILE *out, const IrFunction *function) {
    fputs("module {\n  tt.func public ", out);
    print_symbol(out, function->name);
    print_arguments(out, ir_entry(&function->body));
    for (uint32_t i = 0; i < function->results.count; i++)
        fprintf(out, "%s%s", i ? ", " : " -> (", function->results.items[i]->name);
    fputs(function->results.count ? ") " : " ", out);
    print_region((Printer){out, 2}, &function->body, false);
    print_location(out, function->location);
    fputs("\n}\n", out);
}
