/* `printf` and `assert`, which the driver provides on a GPU. */
#include "ptx/block.h"

#include <stdio.h>

enum { LONGEST_TEXT = 2048 };

static bool read_bytes(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread, uint64_t address,
                       void *out, size_t bytes) {
    const char *memory = ptx_reach(block, instruction, thread, address, bytes, PTX_READS);
    return memory && memcpy(out, memory, bytes);
}

/* A longer one is cut short. */
static bool read_text(PtxBlock *block, const PtxInstruction *instruction, uint32_t thread, uint64_t address,
                      char text[LONGEST_TEXT]) {
    text[LONGEST_TEXT - 1] = '\0';
    for (size_t i = 0; i < LONGEST_TEXT - 1 && (!i || text[i - 1]); i++)
        if (!read_bytes(block, instruction, thread, address + i, &text[i], 1))
            return false;
    return true;
}

static uint64_t argument_of(PtxBlock *block, const PtxInstruction *instruction, uint32_t index,
                            uint32_t thread) {
    uint64_t bits;
    memcpy(&bits,
           block->local + round_up(block->program->local_bytes, 16) * thread +
               instruction->operands[index].parts->bits,
           sizeof bits);
    return bits;
}

typedef struct {
    PtxBlock *block;
    const PtxInstruction *instruction;
    uint32_t thread;
    uint64_t next_argument;
    char line[LONGEST_TEXT];
} PrintfCall;

/* `start` is just past a `%`. Returns what follows the conversion, or NULL after a fault. */
static const char *print_conversion(PrintfCall *p, const char *start) {
    const size_t flags = strspn(start, "-+ #0");
    size_t length = flags + MIN(strspn(start + flags, "0123456789"), 3U);
    if (start[length] == '.')
        length += 1 + MIN(strspn(start + length + 1, "0123456789"), 3U);
    const char *letter = start + length + strspn(start + length, "lh");
    if (!*letter || !strchr("diuxXocfFeEgGaAsp", *letter) || flags > 5) {
        text_append(p->line, sizeof p->line, "%%");
        return start + (*start == '%');
    }
    const bool is_integer = strchr("diuxXo", *letter);
    const size_t bytes = (is_integer || *letter == 'c') && start[length] != 'l' ? 4 : 8;
    uint64_t bits = 0;
    char format[24], text[LONGEST_TEXT];
    p->next_argument = round_up(p->next_argument, bytes) + bytes;
    if (!read_bytes(p->block, p->instruction, p->thread, p->next_argument - bytes, &bits, bytes) ||
        (*letter == 's' && !read_text(p->block, p->instruction, p->thread, bits, text)))
        return NULL;
    snprintf(format, sizeof format, "%%%.*s%s%c", (int)length, start, is_integer ? "ll" : "", *letter);
    if (is_integer)
        text_append(p->line, sizeof p->line, format,
                    strchr("di", *letter) ? sign_extend(bits, 8 * (unsigned)bytes) : (long long)bits);
    else if (*letter == 's')
        text_append(p->line, sizeof p->line, format, text);
    else if (*letter == 'c')
        text_append(p->line, sizeof p->line, format, (int)bits);
    else if (*letter == 'p')
        text_append(p->line, sizeof p->line, "0x%llx", (unsigned long long)bits);
    else
        text_append(p->line, sizeof p->line, format, double_of_bits(bits));
    return letter + 1;
}

bool ptx_print(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    EACH_THREAD(thread, active) {
        char format[LONGEST_TEXT];
        PrintfCall printer = {block, instruction, thread, argument_of(block, instruction, 1, thread)};
        if (!read_text(block, instruction, thread, argument_of(block, instruction, 0, thread), format))
            return false;
        for (const char *at = format; *at;) {
            const size_t plain = strcspn(at, "%");
            text_append(printer.line, sizeof printer.line, "%.*s", (int)plain, at);
            at = at[plain] ? print_conversion(&printer, at + plain + 1) : at + plain;
            if (!at)
                return false;
        }
        block->grid->print(block->grid->context, printer.line);
    }
    return true;
}

bool ptx_fail_assertion(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active) {
    const uint32_t thread = ptx_first_thread(active, active->first);
    char message[LONGEST_TEXT];
    if (read_text(block, instruction, thread, argument_of(block, instruction, 0, thread), message))
        ptx_fail(block, instruction, "assert", "assertion failed%s%.400s", *message ? ": " : "", message);
    return false;
}
