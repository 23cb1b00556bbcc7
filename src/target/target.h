/* Hardware as data. A target is one architecture: a typical chip, its instructions, and what they cost. The rest of the
 * compiler asks a target what it has, and never which one it is. */
#ifndef WEFT_TARGET_TARGET_H
#define WEFT_TARGET_TARGET_H

#include "base/diag.h"
#include "base/machine.h"
#include "target/layout.h"

#include <weft/types.h>

enum { WEFT_WARP_THREADS = 32, WEFT_WARPGROUP_THREADS = 128 }; /* NVIDIA's. */
enum { WEFT_GPU_REGISTERS = 65536 };                           /* Of a multiprocessor. */
enum { WEFT_SWIZZLE_BYTES = 128, WEFT_MAX_BOX_SIDE = 256 }; /* TMA: the widest row of a box; the elements of a side. */

typedef enum { WEFT_IN_GLOBAL, WEFT_IN_SHARED, WEFT_IN_REGISTERS } weft_memory;

/* How a thread learns that an instruction has done its work. */
typedef enum {
    WEFT_IN_ORDER,   /* It has, by the thread's next instruction. */
    WEFT_BY_GROUP,   /* The thread commits a group of them, and later waits until few enough groups are pending. */
    WEFT_BY_MBARRIER /* It counts its bytes on a barrier in shared memory, at which any thread may wait. */
} weft_completion;

typedef enum {
    WEFT_COPY_PLAIN,
    WEFT_COPY_ASYNC,
    WEFT_COPY_TMA,
    WEFT_COPY_TMA_STORE,
    WEFT_COPY_LDMATRIX,
    WEFT_COPY_KINDS
} weft_copy_kind;

typedef struct weft_copy_op {
    const char *name; /* As PTX spells it. */
    weft_memory from, to;
    weft_completion completion;
    int least_bytes, most_bytes; /* Of the neighbouring elements that it moves as one: a vector, or a row of a box. */
    const weft_layout *layout;   /* If it fills a warp's registers: of one matrix, with a row for each step along M. */
    int rate;                    /* The bytes that it brings a multiprocessor in a cycle, from the L2 cache. */
} weft_copy_op;

typedef enum { WEFT_UNIT_SCALAR, WEFT_UNIT_MMA, WEFT_UNIT_WGMMA } weft_unit_kind;

/* A block's tile that suits a matrix instruction. The cost model chooses among these. */
typedef struct weft_tiling {
    int m, n;
    int warps_m, warps_n;           /* For wgmma, warpgroups. */
    double efficiency;              /* The share of the instruction's rate that it reaches. */
    int row_bytes, slots, resident; /* mma.sync: the tile along K; the slots of its pipeline; see weft_choice. */
    bool ping_pong;                 /* wgmma */
    bool by_tma;                    /* mma.sync: TMA feeds it. */
} weft_tiling;

enum { WEFT_A, WEFT_B, WEFT_ACCUMULATORS };

typedef struct weft_matrix_op { /* Its arrays are for A, B and the accumulators. */
    weft_unit_kind unit;
    int m, n, k;
    int most_n; /* It takes any multiple of n up to this. */
    weft_type types[3];
    weft_memory memories[3];
    const weft_layout *layouts[3]; /* In registers. An operand in shared memory that has one may be there instead. */
    const weft_copy_op *loader;    /* Brings the operands to their registers; NULL if each lane loads its own. */
    weft_completion completion;
    int rate;             /* Multiply-adds of a multiprocessor in a cycle. */
    int scalar_rate;      /* The same for its scalar units, if that is less than the target's costs say; else 0. */
    const char *spelling; /* Of its types, in PTX. */
    const weft_tiling *tilings; /* The last is {0}. */
    bool truncates; /* It keeps only about 14 bits of its sums, so each K block must be added with rounding. */
} weft_matrix_op;

/* What the cost model of products knows besides the instructions' rates. Cycles are a multiprocessor's. */
typedef struct weft_costs {
    double launch_cycles, cluster_cycles, stream_k_cycles;
    double store_cycles, operation_cycles, hand_over_cycles; /* For a tile of 128 x 128. */
    double scalar_rate;                                      /* Bytes of accumulators that take a step in a cycle. */
    double memory_rate, join_rate;                           /* Bytes in a cycle. */
    double odd_rows;  /* The time of TMA for rows that start inside a cache line, over its time for others. */
    double rereading; /* The traffic where a few blocks stream the same operand at once, over the least. */
    double stream_k_pace, lone_stream_k_pace, scalar_stream_k_pace; /* A step's time, over its time without. */
    double idle_relief; /* While some multiprocessors idle, the matrix units of the others run faster. */
} weft_costs;

typedef struct weft_occupancy_limits { /* Of a multiprocessor, as in the CUDA programming guide. */
    int warps, blocks;
    int shared_grain_bytes, reserved_shared_bytes; /* For each block. */
} weft_occupancy_limits;

typedef struct weft_target {
    const char *name;  /* For --arch. */
    weft_machine chip; /* A typical one. */
    /* Later chips lack some of its instructions, so it is compiled with the suffix "a", and stands for no other. */
    bool is_specific;
    bool has_acquire_release;  /* Loads and stores that order a thread's other accesses. */
    bool has_dependent_launch; /* A launch may be set up while the one before it still runs. */
    int most_cluster_blocks;   /* That can store to each other's shared memory, or 0. */
    weft_occupancy_limits limits;
    const weft_copy_op *copies[WEFT_COPY_KINDS];
    const weft_matrix_op *matrix_ops[3]; /* Tables, each of which ends with {0}. */
    const weft_costs *costs;
} weft_target;

/* A GPU without a target of its own has that of the last one before it. A CPU or an OpenCL device has a plain one. */
const weft_target *weft_target_of(const weft_machine *machine);
/* NULL if the target has none for these types. mma.sync takes f8 factors as f16, which holds their values. */
const weft_matrix_op *weft_find_matrix_op(const weft_target *target, weft_unit_kind unit, weft_type a, weft_type b);
int weft_operand_registers(const weft_matrix_op *op, int operand); /* Of one thread. An f64 counts as one. */

/* For mma.sync a warp loads an operand in fragments of this size, which may serve several instructions. */
enum { WEFT_FRAGMENT_POINTS = 16, WEFT_FRAGMENT_REGISTERS = 4 };
int weft_fragment_depth(const weft_matrix_op *op); /* Its steps along K. */

/* The machine that --arch names: "avx2", "avx512", "neon", "opencl", or any GPU, as "sm_90a" or "gfx90a". */
weft_status weft_machine_named(const char *arch, weft_machine *machine, weft_diag *diag);
const char *weft_machine_name(int index); /* Each target's name in turn, then NULL. */

#endif
