/* The syntax column of the op table: directives with spaces between them.
 *
 *   %         an operand                      T0 T1 Tlast  the type of that operand
 *   %*        any number of operands          T*           the types of all operands
 *   %r        one operand per window axis     Tfactors     those of a dot's factors, around a `*`
 *   scale     `scale %operand`, if present    R R*         the type of the result, of all results
 *   $name     an attribute's bare value       F            (operand types) -> result types
 *   ?word     `word %operand`, if present
 *   {}        flags and other attributes      Rselect      R, after the type of a block of conditions
 *   =bool =pointee =element =again            a result whose type follows from the operands or the last
 * result
 *   :%* :T* :Trest                            after a colon, if there are any; Trest leaves out the first
 *   Tptr Rptr Rdesc                           T0 or R without its `!tt.ptr` or `!tt.tensordesc`
 *
 * Anything else stands for itself. */
#pragma once

#include "support/util.h"

#define SYNTAX_CUSTOM "custom"   /* parse_control.c and print.c each have a function for it */
#define SYNTAX_GENERIC "generic" /* "name"(operands) <{attributes}> (regions) : types */

typedef char Directive[16];

/* Copies the next directive of `*syntax` and steps over it. False at the end. */
static inline bool next_directive(const char **syntax, Directive directive) {
    size_t length = strcspn(*syntax, " ");
    memcpy(directive, *syntax, length);
    directive[length] = '\0';
    *syntax += length + ((*syntax)[length] == ' ');
    return length > 0;
}
