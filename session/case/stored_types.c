#include "session/case/case.h"

const StoredType CASE_STORED_TYPES[] = {
    {ELEMENT_I1, false, "BOOL", "b1"},      {ELEMENT_I8, false, "I8", "i1"},
    {ELEMENT_I8, true, "U8", "u1"},         {ELEMENT_I16, false, "I16", "i2"},
    {ELEMENT_I16, true, "U16", "u2"},       {ELEMENT_I32, false, "I32", "i4"},
    {ELEMENT_I32, true, "U32", "u4"},       {ELEMENT_I64, false, "I64", "i8"},
    {ELEMENT_I64, true, "U64", "u8"},       {ELEMENT_E4M3, false, "F8_E4M3", NULL},
    {ELEMENT_E5M2, false, "F8_E5M2", NULL}, {ELEMENT_E4M3_FNUZ, false, "U8", NULL},
    {ELEMENT_E5M2_FNUZ, false, "U8", NULL}, {ELEMENT_F16, false, "F16", "f2"},
    {ELEMENT_BF16, false, "BF16", NULL},    {ELEMENT_F32, false, "F32", "f4"},
    {ELEMENT_F64, false, "F64", "f8"},      {ELEMENT_POINTER, false, "I64", "u8"},
    {ELEMENT_COUNT, false, NULL, NULL},
};

const StoredType *case_stored_type(Element element, bool is_unsigned) {
    const StoredType *type = CASE_STORED_TYPES;
    while (type->element != element)
        type++;
    return is_unsigned && type[1].element == element ? type + 1 : type;
}
