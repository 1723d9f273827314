/* Decoded PTX. */
#pragma once

#include "ptx/ptx.h"

typedef enum {
    PTX_PREDICATE = 1 << 0,
    PTX_BITS = 1 << 1,
    PTX_UNSIGNED = 1 << 2,
    PTX_SIGNED = 1 << 3,
    PTX_FLOAT = 1 << 4,
    PTX_STORAGE = 1 << 5 /* a float that only conversions and tensor cores take */
} PtxKind;

typedef enum { PTX_IEEE, PTX_ONE_NAN, PTX_ALL_FINITE } PtxSpecials;

typedef enum {
    PTX_NO_TYPE,
#define TYPE(name, ...) PTX_##name,
#include "ptx/types.def"
    PTX_TYPE_COUNT
} PtxType;

typedef struct {
    const char *text;
    PtxKind kind;
    uint8_t bits, count, exponent_bits, fraction_bits;
    PtxSpecials specials;
} PtxTypeInfo;

extern const PtxTypeInfo PTX_TYPES[PTX_TYPE_COUNT];

static inline unsigned ptx_type_bits(PtxType type) { return PTX_TYPES[type].bits * PTX_TYPES[type].count; }
static inline bool ptx_is_float(PtxType type) { return PTX_TYPES[type].kind & (PTX_FLOAT | PTX_STORAGE); }
static inline bool ptx_is_signed(PtxType type) { return PTX_TYPES[type].kind == PTX_SIGNED; }

enum {
#define FLAG(name, text) PTX_BIT_OF_##name,
#include "ptx/modifiers.def"
};

typedef enum {
#define FLAG(name, text) PTX_##name = 1 << PTX_BIT_OF_##name,
#include "ptx/modifiers.def"
    PTX_WHOLE = 1 << 30 /* it rounds to a whole number */
} PtxFlag;

typedef enum {
    PTX_NO_MODE,
#define MODE(name, text) PTX_MODE_##name,
#include "ptx/modifiers.def"
} PtxMode;

typedef enum { PTX_UNSTATED, PTX_RN, PTX_RZ, PTX_RM, PTX_RP, PTX_RNA, PTX_RS } PtxRounding;
typedef enum { PTX_GENERIC, PTX_GLOBAL, PTX_SHARED, PTX_LOCAL, PTX_STATIC } PtxSpace;

/* Generic addresses that no host has. Kernel parameters, constants and a module's variables are statics. */
#define PTX_WINDOW_BYTES ((uint64_t)1 << 32)
#define PTX_SHARED_WINDOW ((uint64_t)0x7f01 << 48)
#define PTX_LOCAL_WINDOW ((uint64_t)0x7f02 << 48)
#define PTX_STATIC_WINDOW ((uint64_t)0x7f03 << 48)

/* An address in a space that has a window may be kept in 32 bits. */
static inline uint64_t ptx_window_of(PtxSpace space) {
    static const uint64_t windows[] = {
        [PTX_SHARED] = PTX_SHARED_WINDOW, [PTX_LOCAL] = PTX_LOCAL_WINDOW, [PTX_STATIC] = PTX_STATIC_WINDOW};
    return windows[space];
}
static inline uint64_t ptx_generic_address(uint64_t address, PtxSpace space) {
    return ptx_window_of(space) ? ptx_window_of(space) + (uint32_t)address : address;
}

enum { PTX_SHARED_START = 1024 }; /* as on sm_90, and so that address 0 is caught */

/* As on sm_90, the top byte of a shared address is its block's rank in the cluster. Triton relies on that. */
enum { PTX_RANK_SHIFT = 24 };

static inline uint32_t ptx_rank_of(uint64_t address) { return (uint32_t)address >> PTX_RANK_SHIFT; }
static inline uint64_t ptx_in_rank(uint64_t address, uint32_t rank) {
    return address ^ (uint32_t)((ptx_rank_of(address) ^ rank) << PTX_RANK_SHIFT);
}

/* Traits beyond the public ones. */
enum {
    PTX_IS_CONTROL = 1 << 16,
    PTX_IS_COLLECTIVE = 1 << 17, /* a warp's threads wait for each other */
    PTX_HAS_MEMBER_MASK = 1 << 18,
    PTX_TOUCHES_SUMS = 1 << 19, /* one of its values `may_be_sum` */
    PTX_NAMES_MEMBERS = PTX_IS_COLLECTIVE | PTX_HAS_MEMBER_MASK | PTX_SEES_THREADS
};

typedef enum {
#define INSTRUCTION(name, ...) PTX_##name,
#include "ptx/instructions.def"
    PTX_OPCODE_COUNT
} PtxOpcode;

typedef struct {
    const char *text, *operands;
    unsigned kinds;
    const char *modifiers;
    unsigned traits;
} PtxOpcodeInfo;

extern const PtxOpcodeInfo PTX_OPCODES[PTX_OPCODE_COUNT];

typedef enum { PTX_ABSENT, PTX_REGISTER, PTX_CONSTANT, PTX_TARGET } PtxValueKind;

typedef struct {
    uint64_t bits;  /* of a constant */
    uint32_t place; /* a register's or label's number; once linked, its slot or instruction */
    uint8_t kind, type;
    bool is_wide : 1;    /* a register with lanes of 8 bytes, not 4 */
    bool is_negated : 1; /* a predicate, or a float that was fused */
    uint8_t literal : 2; /* a PtxLiteral, until it is decoded */
    bool is_shared : 1;  /* a constant that is the address of a shared variable */
    bool may_be_sum : 1; /* a register that a `wgmma` writes, or a copy of one */
} PtxValue;

typedef enum { PTX_RAW, PTX_DECIMAL, PTX_SINGLE, PTX_DOUBLE } PtxLiteral;

/* An address has its base first, and then any coordinates. */
typedef struct {
    PtxValue *parts;
    uint32_t count;
    bool is_address;
    int64_t offset;
} PtxOperand;

typedef struct PtxBlock PtxBlock;
typedef struct PtxInstruction PtxInstruction;

/* Some of a block's threads. Only the warps from `first` up to `end` count. */
typedef struct {
    uint32_t first, end;
    bool is_dense; /* all their threads are in it */
    uint32_t warps[PTX_MAX_THREADS / PTX_WARP];
} PtxMask;

/* Returns false if the block has a fault. */
typedef bool PtxHandler(PtxBlock *block, const PtxInstruction *instruction, const PtxMask *active);

enum { PTX_LOOP_SOURCES = 3, PTX_MAX_TYPES = 4 };

/* Lane i of a source is data[i & wrap]. `count` is whole warps. */
typedef void PtxLoop(void *out, const Lanes *in, size_t count);

struct PtxInstruction {
    PtxHandler *run;
    PtxLoop *loop;
    PtxValue guard;
    PtxValue result, sources[PTX_LOOP_SOURCES]; /* for `loop` */
    uint32_t traits, flags;
    uint8_t opcode, rounding, mode, second_mode;
    uint8_t type_count, types[PTX_MAX_TYPES];
    uint8_t space_count, spaces[2];
    uint8_t operand_count;
    uint16_t m, n, k;
    PtxOperand *operands;
    const char *text; /* the opcode with its modifiers */
    const Location *location;
};

typedef LIST(PtxInstruction) PtxCode;

static inline bool ptx_writes(const PtxInstruction *instruction) {
    return *PTX_OPCODES[instruction->opcode].operands == '=';
}
static inline PtxType ptx_last_type(const PtxInstruction *instruction) {
    return instruction->types[MAX(instruction->type_count, 1) - 1];
}

typedef enum {
    PTX_TID,
    PTX_NTID,
    PTX_CTAID,
    PTX_NCTAID,
    PTX_CLUSTERID,
    PTX_NCLUSTERID,
    PTX_CLUSTER_CTAID,
    PTX_CLUSTER_NCTAID,
    PTX_LANEID,
    PTX_WARPID,
    PTX_LANEMASK, /* the axis is a set of 1 for lower lanes, 2 for its own and 4 for higher ones */
    PTX_SMID,
    PTX_NSMID
} PtxSpecial;

/* A register that has a value when a block starts. */
typedef struct {
    PtxValue value;
    PtxSpecial special;
    uint32_t axis;
} PtxPreset;

/* A stretch of generic addresses that is all usable. */
typedef struct {
    const char *name;
    uint64_t start, bytes;
    char *memory;
} PtxRegion;

/* The addresses of one warp: each is `window + ((base + offset) & kept)`. */
typedef struct {
    const void *bases;
    bool are_wide;
    uint64_t offset, kept, window;
} PtxAddresses;

/* The loops of one tier. */
typedef struct {
    /* Finds a loop for the instruction, if it has a common form. */
    void (*choose)(PtxInstruction *instruction);
    /* Keeps the threads of `mask` whose predicate is `wanted`. */
    void (*narrow)(uint32_t *kept, const PtxMask *mask, const uint32_t *predicates, bool wanted);
    void (*blend)(void *out, const void *in, const PtxMask *mask, bool is_wide);
    /* Finds each lane's memory. Returns the lanes that are misaligned, or start outside the region. */
    uint32_t (*locate)(char **places, const PtxAddresses *addresses, const PtxRegion *region,
                       uint64_t misalignment);
    /* From packed elements to the lanes that `cpu` multiplies. */
    void (*widen)(void *lanes, const void *packed, size_t count, PtxType type);
} PtxTier;

extern const PtxTier PTX_TIER_portable, PTX_TIER_avx2, PTX_TIER_avx512;

struct PtxProgram {
    PtxSettings settings;
    const PtxTier *tier;
    const Cpu *cpu;
    PtxCode code;
    uint32_t entry, threads, cluster_size;
    uint32_t register_count, label_count, slot_count, lasting_slots; /* a slot has 4 bytes for each thread */
    unsigned traits;
    bool has_wgmma;
    LIST(PtxPreset) presets;
    LIST(PtxValue) bound; /* each `$n` of inline PTX */
    PtxParameters parameters;
    PtxLocations locations;
    LIST(char) statics;
    uint32_t local_bytes, shared_bytes;
};

static inline PtxValue ptx_new_register(PtxProgram *program, PtxType type) {
    return (PtxValue){.place = program->register_count++,
                      .kind = PTX_REGISTER,
                      .type = type,
                      .is_wide = ptx_type_bits(type) == 64};
}
static inline PtxValue ptx_constant(uint64_t bits, PtxType type) {
    return (PtxValue){.bits = bits, .kind = PTX_CONSTANT, .type = type};
}

/* decode.c */
/* Fills in what `text` says. Returns why it cannot, or NULL. */
const char *ptx_decode_opcode(Arena *arena, PtxInstruction *instruction, const char *text);
/* Checks the operands, and gives them their types. Likewise. */
const char *ptx_decode_operands(PtxInstruction *instruction);
PtxType ptx_type_named(const char *text, size_t length);
/* Another instruction at the same place, whose operands are single values. */
PtxInstruction ptx_derive(Arena *arena, const PtxInstruction *model, PtxOpcode opcode, const PtxValue *values,
                          uint32_t count);

/* contract.c: does to the arithmetic what ptxas would. */
void ptx_contract(Arena *arena, PtxProgram *program);
/* wgmma_waits.c: sets `may_be_sum` and PTX_TOUCHES_SUMS. */
void ptx_mark_sums(Arena *arena, PtxProgram *program);
/* link.c: gives registers their slots, labels their instructions and instructions their handlers. */
void ptx_link(Arena *arena, PtxProgram *program);

/* Where a register is used. Positions count instructions. */
typedef struct {
    uint32_t first, last, last_write, writes, reads;
    bool is_temporary; /* it is written first, and lives within one stretch without labels or branches */
} PtxUsage;

PtxUsage *ptx_find_usage(Arena *arena, const PtxProgram *program);
/* Calls `visit` for the guard and each part of each operand, with what is read before what is written. */
typedef void PtxVisitor(void *context, PtxValue *value, bool is_written);
void ptx_visit_values(PtxInstruction *instruction, PtxVisitor *visit, void *context);
