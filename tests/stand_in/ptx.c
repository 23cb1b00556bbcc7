/* Finds an instruction by its text, and runs those up to Ampere's. */
#include "ptx.h"

#include "blocks.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_COPIES = 1024, MAX_M = 16, MAX_N = 8, MAX_K = 32 };

/* ---- Numbers ---- */

static float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float from_f16(unsigned bits)
{
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                 : exponent     ? ldexpf((float)(1024 + fraction), exponent - 25)
                                : ldexpf((float)fraction, -24);
    return bits & 0x8000 ? -size : size;
}

static void widen_f16(instruction *i)
{
    put(i, 0, &(float){from_f16(get(i, 1))});
}

static uint16_t to_f16(float value)
{
    float size = fabsf(value);
    int exponent = size >= 0x1p-14F && size < 65520 ? ilogbf(size) : -14;
    int bits = isnan(size)     ? 0x7fff
               : size >= 65520 ? 0x7c00
                               : (exponent + 14) * 1024 + (int)rintf(ldexpf(size, 10 - exponent));
    return bits | (signbit(value) ? 0x8000 : 0);
}

/* To f16 or bf16. Of two values, the first goes to the upper half. */
static void round_to_halves(instruction *i)
{
    uint32_t halves = 0;
    for (int word = 1; word < i->count; word++) {
        uint32_t bits = get(i, word), bf16 = isnan(from_bits(bits)) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        halves = halves << 16 | (strstr(i->text, ".bf16") ? bf16 : to_f16(from_bits(bits)));
    }
    put(i, 0, &halves);
}

static float from_f8(bool is_e4m3, unsigned bits)
{
    if (!is_e4m3)
        return from_f16((bits & 0xff) << 8);
    return (bits & 0x7f) == 0x7f ? NAN : 256 * from_f16((bits & 0x80) << 8 | (bits & 0x7f) << 7);
}

static void widen_two_e4m3(instruction *i)
{
    put(i, 0, &(uint32_t){(uint32_t)to_f16(from_f8(true, get(i, 1) >> 8)) << 16 | to_f16(from_f8(true, get(i, 1)))});
}

/* To the nearest finite value, or the even one of two. The first operand goes to the upper byte. */
static void round_to_two_f8(instruction *i)
{
    bool is_e4m3 = strstr(i->text, ".e4m3");
    uint16_t both = 0;
    for (int word = 1; word < i->count; word++) {
        float value = from_bits(get(i, word));
        unsigned code = 0;
        for (; isfinite(from_f8(is_e4m3, code + 1)); code++) {
            float middle = (from_f8(is_e4m3, code) + from_f8(is_e4m3, code + 1)) / 2;
            if (fabsf(value) < middle || (fabsf(value) == middle && code % 2 == 0))
                break;
        }
        both = (uint16_t)(both << 8 | (isnan(value) ? 0x7f : code | (signbit(value) ? 0x80 : 0)));
    }
    put(i, 0, &both);
}

static void raise_two(instruction *i)
{
    float power = exp2f(from_bits(get(i, 1)));
    put(i, 0, &(float){power < 0x1p-126F ? 0 : power});
}

static void take_reciprocal(instruction *i)
{
    put(i, 0, &(float){1 / from_bits(get(i, 1))});
}

static void round_to_tf32(instruction *i) /* Ties go away from zero. */
{
    uint32_t bits = get(i, 1);
    put(i, 0, &(uint32_t){isfinite(from_bits(bits)) ? (bits + 0x1000) & ~0x1fffU : bits});
}

/* ---- cp.async. A copy spoils its destination at once, and arrives as late as it may. ---- */

typedef struct copy {
    void *to;
    unsigned char bytes[16];
    int count, commits; /* Of bytes; since it began. */
} copy;

static struct pending {
    int count;
    copy copies[MAX_COPIES];
} pending_of[MAX_BLOCK_THREADS];

static void begin_copy(instruction *i)
{
    struct pending *own = &pending_of[current_thread.thread.x];
    copy c = {.to = i->shared + get(i, 0), .count = (int)get(i, 2)};
    uint64_t present = get(i, 3);
    require(own->count < MAX_COPIES, i, "is pending too often");
    require(c.count == 16 || ((c.count == 4 || c.count == 8) && strstr(i->text, ".ca.")), i, "has a wrong size");
    require(get(i, 0) % c.count == 0 && (!present || get(i, 1) % c.count == 0), i, "is misaligned");
    memcpy(c.bytes, global_address(i, 1), present);
    memset(c.to, 0xff, (size_t)c.count);
    own->copies[own->count++] = c;
}

static void commit_copies(instruction *i)
{
    struct pending *own = &pending_of[current_thread.thread.x];
    for (int k = 0; k < own->count; k++)
        own->copies[k].commits++;
}

static void await_copies(instruction *i)
{
    struct pending *own = &pending_of[current_thread.thread.x];
    int kept = 0;
    for (const copy *c = own->copies; c < own->copies + own->count; c++) {
        if (c->commits > (int)get(i, 0))
            memcpy(c->to, c->bytes, (size_t)c->count);
        else
            own->copies[kept++] = *c;
    }
    own->count = kept;
}

/* ---- Instructions of a whole warp ---- */

/* The first lane that finds all the others waiting does the work for them too. */
static void in_warp(instruction *i, void (*work)(instruction *const *lanes))
{
    unsigned long long all[LANES];
    instruction *lanes[LANES];
    current_thread.exchange((uintptr_t)i, LANES, all);
    if (i->is_done)
        return;
    memcpy(lanes, all, sizeof lanes);
    for (int lane = 0; lane < LANES; lane++) {
        require(lanes[lane] && lanes[lane]->text == i->text, i, "is not reached by the whole warp");
        lanes[lane]->is_done = true;
    }
    work(lanes);
}

/* Eight lanes name the rows of each matrix, and four lanes get each row; transposed, each column. */
static void load_matrices(instruction *const *lanes)
{
    const instruction *first = lanes[0];
    int count = number_in(strstr(first->text, ".x"));
    bool transposes = strstr(first->text, ".trans");
    require(first->count == count + 1, first, "has the wrong number of operands");
    for (int matrix = 0; matrix < count; matrix++) {
        uint16_t rows[8][8];
        for (int row = 0; row < 8; row++) {
            uint64_t offset = get(lanes[8 * matrix + row], count);
            require(offset % sizeof *rows == 0, first, "is misaligned");
            memcpy(rows[row], first->shared + offset, sizeof *rows);
        }
        for (int lane = 0; lane < LANES; lane++) {
            int slow = lane / 4, fast = lane % 4 * 2;
            put(lanes[lane], matrix,
                transposes ? (uint16_t[]){rows[fast][slow], rows[fast + 1][slow]} : &rows[slow][fast]);
        }
    }
}

place place_in_a(int bits, int group, int member, int i)
{
    if (bits == 8)
        return (place){i < 4 || (i >= 8 && i < 12) ? group : group + 8, member * 4 + (i & 3) + (i >= 8 ? 16 : 0)};
    if (bits == 16)
        return (place){i < 2 || (i >= 4 && i < 6) ? group : group + 8, member * 2 + (i & 1) + (i >= 4 ? 8 : 0)};
    return (place){i == 0 || i == 2 ? group : group + 8, i < 2 ? member : member + 4};
}

static place place_in_b(int bits, int group, int member, int i)
{
    if (bits == 8)
        return (place){member * 4 + (i & 3) + (i >= 4 ? 16 : 0), group};
    if (bits == 16)
        return (place){member * 2 + (i & 1) + (i >= 2 ? 8 : 0), group};
    return (place){i == 0 ? member : member + 4, group};
}

place place_in_c(int group, int member, int i)
{
    return (place){i < 2 ? group : group + 8, member * 2 + (i & 1)};
}

int bits_of_type(const char *type)
{
    return type[0] == 'e' ? 8 : number_in(type);
}

double decode(const char *type, uint64_t bits)
{
    int width = bits_of_type(type);
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    switch (type[0]) {
    case 'u': return (uint8_t)bits;
    case 's': return width == 8 ? (int8_t)bits : (int32_t)bits;
    case 'e': return from_f8(type[1] == '4', bits);
    case 'b': return from_bits(bits << 16);
    case 't': return from_bits(bits & ~0x1fffU);
    default: return width == 16 ? from_f16(bits) : width == 32 ? from_bits(bits) : wide;
    }
}

double element(const instruction *lane, int word, const char *type, int i)
{
    int bits = bits_of_type(type), packed = bits < 32 ? 32 / bits : 1;
    return decode(type, get(lane, word + i / packed) >> i % packed * bits);
}

static void multiply(instruction *const *lanes)
{
    const char *shape = strstr(lanes[0]->text, ".m"), *d_type = strstr(shape, ".row.col.") + strlen(".row.col.");
    const char *a_type = strchr(d_type, '.') + 1, *b_type = strchr(a_type, '.') + 1;
    int m = number_in(shape), n = number_in(strchr(shape, 'n')), k = number_in(strchr(shape, 'k'));
    int bits = bits_of_type(a_type), packed = bits < 32 ? 32 / bits : 1, sums = m * n / LANES;
    int first_a = sums, first_b = first_a + m * k / LANES / packed, first_c = first_b + k * n / LANES / packed;
    require(m <= MAX_M && n == MAX_N && k <= 8 * packed, lanes[0], "has a shape that the stand-in does not know");
    require(lanes[0]->count == first_c + sums, lanes[0], "has the wrong number of operands");
    double a[MAX_M][MAX_K] = {0}, b[MAX_K][MAX_N] = {0};
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < m * k / LANES; i++) {
            place at = place_in_a(bits, lane >> 2, lane % 4, i);
            a[at.row][at.column] = element(lanes[lane], first_a, a_type, i);
        }
        for (int i = 0; i < k * n / LANES; i++) {
            place at = place_in_b(bits, lane >> 2, lane % 4, i);
            b[at.row][at.column] = element(lanes[lane], first_b, b_type, i);
        }
    }
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < sums; i++) {
            place at = place_in_c(lane >> 2, lane % 4, i);
            double sum = element(lanes[lane], first_c, d_type, i);
            for (int step = 0; step < k; step++)
                sum = fma(a[at.row][step], b[step][at.column], sum);
            if (d_type[0] == 's')
                put(lanes[lane], i, &(uint32_t){(int64_t)sum});
            else
                put(lanes[lane], i, bits == 64 ? (void *)&sum : &(float){(float)sum});
        }
    }
}

/* ---- Blocks run one after another, and so do launches. ---- */

static void store(instruction *i)
{
    *(uint32_t *)global_address(i, 0) = get(i, 1);
}

static void load(instruction *i)
{
    put(i, 0, global_address(i, 1));
}

static void do_nothing(instruction *i)
{
}

static void sync_at_barrier(instruction *i)
{
    require(get(i, 0) > 0 && get(i, 0) < NAMED_BARRIERS && get(i, 1) % LANES == 0, i, "has a wrong barrier or count");
    arrive_at((int)get(i, 0), get(i, 1), strstr(i->text, "bar.sync"));
}

static void sync_cluster(instruction *i)
{
    await_cluster();
}

/* The sum is exact in double, for the values that Weft gives it, and is then rounded once. */
static void fuse_two_halves(instruction *i)
{
    const char *type = strstr(i->text, ".bf16") ? "bf16" : "f16";
    float sums[2];
    for (int half = 0; half < 2; half++)
        sums[half] = (float)fma(element(i, 1, type, half), element(i, 2, type, half), element(i, 3, type, half));
    i->words[1] = (stand_in_operand){&sums[1], sizeof *sums};
    i->words[2] = (stand_in_operand){&sums[0], sizeof *sums};
    i->count = 3;
    round_to_halves(i);
}

/* Each bit of the table is the result for one combination of the three operands' bits. */
static void look_up_bits(instruction *i)
{
    uint32_t result = 0;
    for (int bit = 0; bit < 32; bit++)
        result |=
            (get(i, 4) >> ((get(i, 1) >> bit & 1) << 2 | (get(i, 2) >> bit & 1) << 1 | (get(i, 3) >> bit & 1)) & 1)
            << bit;
    put(i, 0, &result);
}

/* The ISA leaves the leader open, so it is not the first lane. */
static void elect_leader(instruction *const *lanes)
{
    for (int lane = 0; lane < LANES; lane++)
        put(lanes[lane], 0, &(int){lane == 1});
}

static void map_to_block(instruction *i)
{
    unsigned char *theirs = shared_memory(get(i, 2));
    require(theirs, i, "names a block that has ended");
    theirs += (unsigned char *)global_address(i, 1) - i->shared;
    put(i, 0, (void *)&theirs);
}

/* A number that is part of a name is no operand. */
static void read_operands(instruction *i, const stand_in_operand *operands)
{
    for (const char *at = i->text; *at; at++) {
        bool is_literal = isdigit(*at) && strchr(" [", at[-1]);
        if (!is_literal && *at != '%')
            continue;
        require(i->count < MAX_WORDS, i, "has too many operands");
        long *number = &i->literals[i->count];
        *number = strtol(at + !is_literal, (char **)&at, 10);
        i->words[i->count++] = is_literal ? (stand_in_operand){number, sizeof *number} : operands[*number];
        at--;
    }
}

void execute_ptx(const char *text, const stand_in_operand *operands)
{
    static const struct {
        const char *part;
        void (*of_thread)(instruction *i), (*of_warp)(instruction *const *lanes);
    } known[] = {{"cvt.f32.f16 ", widen_f16, NULL},
                 {"cvt.rn.f16x2.e4m3x2 ", widen_two_e4m3, NULL},
                 {"cvt.rn.satfinite.e", round_to_two_f8, NULL},
                 {"cvt.rn.f16", round_to_halves, NULL},
                 {"cvt.rn.bf16", round_to_halves, NULL},
                 {"cvt.rna.tf32.f32 ", round_to_tf32, NULL},
                 {"ex2.approx.ftz.f32 ", raise_two, NULL},
                 {"rcp.approx.ftz.f32 ", take_reciprocal, NULL},
                 {"mma.sync.aligned.m", NULL, multiply},
                 {"ldmatrix.sync.aligned.m8n8.", NULL, load_matrices},
                 {"cp.async.ca.shared.global ", begin_copy, NULL},
                 {"cp.async.cg.shared.global ", begin_copy, NULL},
                 {"cp.async.commit_group;", commit_copies, NULL},
                 {"cp.async.wait_group ", await_copies, NULL},
                 {"st.release.gpu.global.u32 ", store, NULL},
                 {"ld.acquire.gpu.global.u32 ", load, NULL},
                 {"wgmma.mma_async.sync.aligned.m64n", multiply_in_warpgroup, NULL},
                 {"mbarrier.init.shared::cta.b64 ", init_mbarrier, NULL},
                 {"mbarrier.arrive.shared::cluster.b64 ", arrive_in_cluster, NULL},
                 {"mbarrier.arrive.", arrive_at_mbarrier, NULL},
                 {"mbarrier.try_wait.parity.", await_mbarrier, NULL},
                 {"d.shared::cluster.global.mbarrier::complete_tx::bytes", begin_tensor_load, NULL},
                 {"d.global.shared::cta.bulk_group ", begin_tensor_store, NULL},
                 {"cp.async.bulk.commit_group;", commit_tensor_stores, NULL},
                 {"cp.async.bulk.wait_group.read ", await_tensor_stores, NULL},
                 {"bar.", sync_at_barrier, NULL},
                 {"barrier.cluster.arrive", sync_cluster, NULL},
                 {"fma.rn.", fuse_two_halves, NULL},
                 {"lop3.b32 ", look_up_bits, NULL},
                 {"elect.sync ", NULL, elect_leader},
                 {"mapa.u64 ", map_to_block, NULL},
                 {"add.f32 %0, %0, 0f80000000;", do_nothing, NULL},
                 {"wgmma.", do_nothing, NULL},
                 {"fence.", do_nothing, NULL},
                 {"setmaxnreg.", do_nothing, NULL},
                 {"prefetch.", do_nothing, NULL},
                 {"griddepcontrol.", do_nothing, NULL}};
    if (!*text)
        return;
    instruction i; /* Most of its words stay unused, and clearing them would take most of the time. */
    i.text = text;
    i.shared = shared_memory(rank_in_cluster());
    i.count = 0;
    i.is_done = false;
    read_operands(&i, operands);
    for (size_t k = 0; k < sizeof known / sizeof *known; k++) {
        if (!strstr(text, known[k].part))
            continue;
        if (known[k].of_warp)
            in_warp(&i, known[k].of_warp);
        else
            known[k].of_thread(&i);
        return;
    }
    misuse(text, "is not known to the stand-in");
}
