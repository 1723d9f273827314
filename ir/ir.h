/* The block IR: Triton's TTIR as plain data in one arena. */
#pragma once

#include "support/element.h"
#include "support/table.h"

#include <stdio.h>

enum {
    IR_MAX_RANK = 24,          /* tl.sort views a block as one axis of 2 per index bit */
    IR_MAX_WINDOW_RANK = 6,    /* of block pointers and descriptors */
    IR_MAX_ELEMENTS = 1 << 20, /* Triton's own limit on a block */
    IR_MAX_NESTING = 200,      /* of regions, calls, types, attributes and locations */
    IR_MANY = 0xffff
};

/* Types */

typedef enum {
    IR_BLOCK,         /* a tensor, or a scalar if its rank is 0 */
    IR_BLOCK_POINTER, /* this and the next are "windows": element and shape are those of the block they move
                       */
    IR_DESCRIPTOR
} IrTypeKind;

/* Types are interned: equal types are the same pointer. */
typedef struct IrType {
    IrTypeKind kind;
    Element element;
    const struct IrType *pointee; /* a scalar type, when the element is a pointer */
    bool is_unsigned;             /* only descriptors say so */
    uint32_t rank;
    uint32_t shape[IR_MAX_RANK]; /* powers of two */
    uint32_t count;
    const char *name; /* as TTIR spells it */
} IrType;

/* Ops */

typedef enum {
#define OP(code, ...) IR_##code,
#include "ir/ops.def"
    IR_OPCODE_COUNT
} IrOpcode;

/* How the elements of an op's results depend on its operands'. Code that switches on this has no `default`,
 * so that the compiler names each place that a new family must be taught to. */
typedef enum {
    IR_SOURCE,      /* on nothing */
    IR_ELEMENTWISE, /* each on that element of the operands */
    IR_PACKED,      /* likewise, or on a few neighbours, through code of its own */
    IR_MOVE,        /* each is a copy of one, whose place the op decides */
    IR_LOOKUP,      /* likewise, but the second operand decides */
    IR_PRODUCT,     /* on a row, a column and that element of the sum */
    IR_COUNTING,    /* each on all of them */
    IR_ALONG_AXIS,  /* on a line of them */
    IR_ACCESS,      /* on memory */
    IR_WINDOW,      /* the result is a block pointer or a descriptor */
    IR_EFFECT,      /* there are no results */
    IR_CONTROL      /* it passes whole values on */
} IrFamily;

enum {
    IR_PURE = 1 << 0,        /* no effect but its results, provided that its regions have none */
    IR_COMMUTATIVE = 1 << 1, /* and associative, up to rounding */
    IR_PER_PROGRAM = 1 << 2, /* differs between programs even with equal operands */
    IR_READS = 1 << 3,
    IR_WRITES = 1 << 4,
    IR_VIA_DESCRIPTOR = 1 << 5,
    IR_TERMINATOR = 1 << 6,
    IR_LOOP = 1 << 7,
    IR_BRANCHES = 1 << 8,       /* on its first operand */
    IR_COMBINES = 1 << 9,       /* its region works on single elements */
    IR_CROSSES_LANES = 1 << 10, /* a GPU's threads may have to exchange its operands */
    IR_SYNCHRONIZES = 1 << 11,  /* the threads of a program */
    IR_CONVERTS = 1 << 12,
    IR_PICKS = 1 << 13, /* the greater or the lesser operand */
    IR_BITWISE = 1 << 14,
    IR_WRAPS = 1 << 15,       /* its integer result may not fit */
    IR_DIVIDES = 1 << 16,     /* integers, so it is undefined for a second operand of 0 */
    IR_SHIFTS = 1 << 17,      /* so it is undefined for a second operand of the type's width or more */
    IR_ROUNDS = 1 << 18,      /* float arithmetic whose result may be inexact */
    IR_APPROXIMATE = 1 << 19, /* and which a GPU does not round correctly */
    IR_MAKES_NAN = 1 << 20    /* from operands that have none */
};

typedef struct {
    const char *name;
    const char *syntax;
    uint16_t least_operands, most_operands, least_results, most_results;
    IrFamily family;
    unsigned traits;
} IrOpInfo;

extern const IrOpInfo IR_OPS[IR_OPCODE_COUNT];

typedef struct IrValue {
    const IrType *type;
    struct IrOp *definition; /* NULL for the argument of a block */
    struct IrBlock *block;
    const Location *location;
    const char *variable;        /* of the source, if it is one; or NULL */
    const char *spelling;        /* its name in the text, without the % */
    uint32_t id;                 /* below the module's value_count, for side tables */
    struct IrValue *replacement; /* set by a pass for the uses that it has yet to reach */
} IrValue;

typedef LIST(IrValue *) IrValueList;
typedef LIST(const IrType *) IrTypeList;
typedef LIST(int64_t) IrIntegerList;

typedef struct {
    const char *name;
    const char *text;       /* a keyword, symbol or string; otherwise "" */
    IrIntegerList integers; /* a number, a boolean or an array */
} IrAttribute;

/* One element of a constant. Decimal floats stay doubles, for a back end to round to their type. */
typedef struct {
    bool is_decimal;
    union {
        int64_t bits; /* sign-extended */
        double decimal;
    };
} IrLiteral;

typedef struct IrOp IrOp;
typedef LIST(IrOp *) IrOpList;

typedef struct IrBlock {
    IrValueList arguments;
    IrOpList ops;
    struct IrRegion *region;
    uint32_t index;              /* in its region */
    uint32_t mark;               /* see ir_inline */
    struct IrBlock *dominator;   /* the immediate one: itself for the entry, NULL if nothing leads here */
    struct IrBlock *replacement; /* its copy, while inlining */
} IrBlock;

typedef struct IrRegion {
    LIST(IrBlock *) blocks;
    IrOp *owner; /* NULL for the body of a function */
} IrRegion;

/* Where a branch goes, and which of its operands it passes there. */
typedef struct {
    IrBlock *block;
    uint32_t first_operand, operand_count;
} IrSuccessor;

struct IrOp {
    IrOpcode code;
    IrValueList operands; /* in the order of the text */
    IrValueList results;
    LIST(IrAttribute) attributes;
    const char *attribute_text; /* those of the `{}` in its syntax, as written */
    LIST(IrLiteral) literals;   /* of a constant: one for all elements, or one each */
    LIST(IrRegion *) regions;
    LIST(IrSuccessor) successors;
    uint32_t mark;            /* see ir_inline */
    bool scaled[2];           /* whether each factor of a scaled dot is followed by its scale */
    bool is_launch_invariant; /* hoisted to the start of the kernel: the same in every program */
    const Location *location;
};

typedef struct {
    const char *name;
    bool is_public;
    IrTypeList results;
    IrRegion body;
    uint32_t mark_count;
    const Location *location;
    const IrOp *holder; /* of its attributes, unless a pass made it */
} IrFunction;

typedef struct {
    Arena *arena;
    LIST(IrFunction *) functions;
    Table functions_by_name;
    Table types;
    uint32_t value_count;
    LIST(uint32_t) untaken_blocks; /* the marks of those that folding has dropped */
    bool
        keeps_subnormals; /* Triton's enable_reflect_ftz=False, as the attribute `tilesim.keeps_subnormals` */
} IrModule;

/* The pipeline. Each step refuses bad input through the module's arena. */

/* `text` ends in a NUL. `file` names it where an op has no location of its own. */
IrModule *ir_parse(Arena *arena, const char *text, const char *file);
void ir_verify(IrModule *module);
/* The function called `name`, or with NULL the only public one. */
IrFunction *ir_find_kernel(IrModule *module, const char *name);
/* A copy of `kernel` with no calls and no unreachable blocks. Its blocks and ops are numbered from 1 by their
 * `mark`, which is the same in every copy, and in a copy of one. */
IrFunction *ir_inline(IrModule *module, const IrFunction *kernel);
void ir_fold(IrModule *module, IrFunction *function);
void ir_fold_dot_sums(IrModule *module, IrFunction *function);
void ir_merge_common(IrModule *module, IrFunction *function);
void ir_remove_dead(IrModule *module, IrFunction *function);
void ir_hoist_invariants(IrModule *module, IrFunction *function);
/* All the passes above. */
void ir_simplify(IrModule *module, IrFunction *function);

/* Whether it loads or stores through a block pointer that has not been advanced or passed on. */
bool ir_may_expand(const IrOp *op);
/* Gives those ops plain pointers and masks, which loses what reports say of a block pointer. */
void ir_expand_block_pointers(IrModule *module, IrFunction *function);

void ir_print(FILE *out, const IrFunction *function);

/* Building and reading */

/* Sets each value's `variable`. Parsing does this. */
void ir_find_variables(const IrRegion *region);
/* The text gives a loop's arguments no location, but spells `acc` as `acc_7`, or as `acc` if it is the first.
 * This is the length of the spelling without such a number, or 0 if the argument has no name. */
size_t ir_loop_variable_length(const IrValue *argument);
/* The name that the kernel's source gives to an argument. */
const char *ir_argument_name(const IrFunction *kernel, uint32_t index);
/* Interns `type`, whose count and name need not be set. */
const IrType *ir_type(IrModule *module, IrType type);
const IrType *ir_scalar_type(IrModule *module, Element element);
/* The block of `shaped`'s shape whose elements are those of `elements`. */
const IrType *ir_block_type(IrModule *module, const IrType *shaped, const IrType *elements);
bool ir_same_shape(const IrType *a, const IrType *b);
/* Such as "[128, 64]". */
const char *ir_shape_text(Arena *arena, const IrType *type);

/* `callee`, reached through the call at `caller`. Either may be NULL. */
const Location *ir_called_from(Arena *arena, const Location *callee, const Location *caller);
IrValue *ir_new_value(IrModule *module, const IrType *type, IrBlock *block, IrOp *definition);
IrBlock *ir_add_block(IrModule *module, IrRegion *region);
IrRegion *ir_add_region(IrModule *module, IrOp *op);
/* Points the operands of `op` at their replacements. */
void ir_update_operands(IrOp *op);
/* Whether running `op`, regions included, does more than make its results. */
bool ir_has_effects(const IrOp *op);
/* Whether it carries a promise such as tl.multiple_of, about its result or a variable of its loop. */
bool ir_has_hint(const IrOp *op);

const IrAttribute *ir_attribute(const IrOp *op, const char *name);
int64_t ir_integer(const IrOp *op, const char *name, int64_t otherwise);
/* "" if there is no such attribute. */
const char *ir_text(const IrOp *op, const char *name);
/* The position of the attribute's text in `choices`, which ends in NULL, or -1. */
int ir_choice(const IrOp *op, const char *name, const char *const *choices);

static inline bool ir_has_trait(const IrOp *op, unsigned traits) { return IR_OPS[op->code].traits & traits; }
static inline IrFamily ir_family(const IrOp *op) { return IR_OPS[op->code].family; }
static inline const char *ir_name(const IrOp *op) { return IR_OPS[op->code].name; }
static inline IrValue *ir_operand(const IrOp *op, uint32_t index) { return op->operands.items[index]; }
static inline IrValue *ir_result(const IrOp *op) { return op->results.items[0]; }
static inline IrBlock *ir_entry(const IrRegion *region) { return region->blocks.items[0]; }
static inline IrBlock *ir_body(const IrOp *op, uint32_t region) {
    return ir_entry(op->regions.items[region]);
}
static inline IrOp *ir_terminator(const IrBlock *block) { return LAST(block->ops); }

/* Keyword attributes, in the order of their enums. */

typedef enum {
    IR_EQ,
    IR_NE,
    IR_SLT,
    IR_SLE,
    IR_SGT,
    IR_SGE,
    IR_ULT,
    IR_ULE,
    IR_UGT,
    IR_UGE
} IrIntegerPredicate;
extern const char *const IR_INTEGER_PREDICATES[];

/* The position of a float predicate is the set of outcomes that make it true. */
enum { IR_IF_EQUAL = 1, IR_IF_GREATER = 2, IR_IF_LESS = 4, IR_IF_UNORDERED = 8 };
extern const char *const IR_FLOAT_PREDICATES[];

typedef enum {
    IR_ATOMIC_AND,
    IR_ATOMIC_OR,
    IR_ATOMIC_XOR,
    IR_ATOMIC_ADD,
    IR_ATOMIC_FADD,
    IR_ATOMIC_MAX,
    IR_ATOMIC_MIN,
    IR_ATOMIC_UMAX,
    IR_ATOMIC_UMIN,
    IR_ATOMIC_EXCHANGE
} IrAtomicKind;
extern const char *const IR_ATOMIC_KINDS[];
bool ir_adds_atomically(const IrOp *op);

typedef enum { IR_IEEE, IR_TF32, IR_TF32X3, IR_BF16X3, IR_BF16X6 } IrDotPrecision;
extern const char *const IR_DOT_PRECISIONS[];

/* What a dot of float32 asks for. Any other is IR_IEEE. */
IrDotPrecision ir_dot_precision(const IrOp *dot);

typedef enum { IR_MX_E4M3, IR_MX_E5M2, IR_MX_E2M1, IR_MX_BF16, IR_MX_F16 } IrScaledFormat;
extern const char *const IR_SCALED_FORMATS[];

extern const char *const IR_GRID_AXES[];

/* One side of a scaled dot: 0 is the left. */
typedef struct {
    IrValue *values, *scales; /* `scales` may be NULL */
    IrScaledFormat format;
    bool packed_along_depth; /* where two e2m1 elements share a byte */
    uint32_t side, depth;    /* M or N, and K, in elements */
} IrScaledFactor;

IrScaledFactor ir_scaled_factor(const IrOp *op, unsigned which);

typedef enum {
    IR_COMBINER_SUM,
    IR_COMBINER_PRODUCT, /* of floats */
    IR_COMBINER_CHOICE,  /* it only compares and picks, as a maximum or an argmax does */
    IR_COMBINER_OTHER
} IrCombinerKind;

typedef struct {
    IrCombinerKind kind;
    const IrOp *only; /* the commutative op on its two arguments that is all of the region, or NULL */
    bool rounds;
} IrCombiner;

/* For an op that IR_COMBINES. */
IrCombiner ir_combiner(const IrOp *op);

/* lowering.c: where Triton's compiler gives an op a meaning that its IR does not show */

enum { IR_FLUSHES_OPERANDS = 1 << 0, IR_FLUSHES_RESULT = 1 << 1 };
/* Where an elementwise op takes float32 subnormals for zero. */
unsigned ir_flushes(const IrModule *module, const IrOp *op);

typedef enum { IR_NAN_STAYS, IR_NAN_TO_LOWER, IR_NAN_TO_UPPER, IR_NAN_BY_SIGN } IrClampedNan;
/* What a clamp makes of a NaN. */
IrClampedNan ir_clamped_nan(const IrOp *op, bool clamps_by_magnitude);

/* Whether any op in the region, at any depth, is wanted. */
bool ir_has_op(const IrRegion *region, bool (*is_wanted)(const IrOp *));

/* The lanes of a value: a window has one. */
static inline uint32_t ir_element_count(const IrValue *value) {
    return value->type->kind == IR_BLOCK ? value->type->count : 1;
}

/* An empty list has no items to point into. */
static inline IrValueList ir_values_from(IrValueList values, uint32_t first, uint32_t count) {
    return (IrValueList){count ? values.items + first : NULL, count, count};
}
