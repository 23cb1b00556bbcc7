/* Hopper's warpgroup product. Its words are: whether it adds, a 0, the accumulators, A, B, and then the options. */
#include "blocks.h"
#include "ptx.h"

#include <math.h>

enum { THREADS = 128, M = 64, MAX_N = 256, MAX_K = 32, FIRST_ACCUMULATOR = 2 };

/* An element of the operand that a matrix descriptor describes. Rows come in groups of eight. */
static double described(const instruction *i, uint64_t descriptor, const char *type, bool is_mn_major, int point, int k)
{
    int start = (int)(descriptor & 0x3fff) << 4, leading = (int)(descriptor >> 16 & 0x3fff) << 4;
    int stride = (int)(descriptor >> 32 & 0x3fff) << 4, row_bytes = 256 >> (descriptor >> 62);
    int bytes = bits_of_type(type) / 8, row = is_mn_major ? k : point, along = (is_mn_major ? point : k) * bytes;
    require(descriptor >> 62, i, "has an operand without a swizzle, which the stand-in does not know");
    uint32_t address = start + row / 8 * stride + row % 8 * row_bytes + along / row_bytes * leading + along % row_bytes;
    require(address < STAND_IN_SHARED_BYTES, i, "leaves shared memory");
    uint64_t bits = 0;
    memcpy(&bits, i->shared + swizzled(address, row_bytes), (size_t)bytes);
    return decode(type, bits);
}

/* For f8, every addend and the result keep 13 bits below the leading one of the largest, and lose the rest. That is
 * what others have measured: the PTX ISA says only that the precision is lower than that of f32. */
static double truncated_sum(double sum, const double *a, const double *b, int depth)
{
    enum { KEPT_BITS = 13 };
    double largest = fabs(sum), exact = sum;
    for (int k = 0; k < depth; k++) {
        largest = fmax(largest, fabs(a[k] * b[k]));
        exact += a[k] * b[k];
    }
    if (!isfinite(exact) || largest == 0)
        return exact;
    double units_in_one = ldexp(1, KEPT_BITS - ilogb(largest)), units = trunc(sum * units_in_one);
    for (int k = 0; k < depth; k++)
        units += trunc(a[k] * b[k] * units_in_one);
    double last_place = fabs(units) >= 2 << KEPT_BITS ? ldexp(1, ilogb(units) - KEPT_BITS) : 1;
    return trunc(units / last_place) * last_place / units_in_one;
}

static void multiply(instruction *const *threads)
{
    static double a[M][MAX_K], b[MAX_N][MAX_K];
    const instruction *first = threads[0];
    const char *shape = strstr(first->text, ".m64n") + strlen(".m64n"), *d_type = strchr(shape, '.') + 1;
    const char *a_type = strchr(d_type, '.') + 1, *b_type = strchr(a_type, '.') + 1;
    int n = number_in(shape), depth = number_in(strchr(shape, 'k')), bits = bits_of_type(a_type);
    int of_a = FIRST_ACCUMULATOR + n / 2;
    bool is_held = first->words[of_a].bytes == 4;
    int of_b = of_a + (is_held ? 4 : 1);
    require(n % 8 == 0 && n <= MAX_N && depth * bits == 256, first, "has a wrong shape");
    for (int k = 0; k < depth; k++) {
        for (int point = 0; point < n; point++)
            b[point][k] =
                described(first, get(first, of_b), b_type, bits == 16 && get(first, first->count - 1), point, k);
        for (int point = 0; point < M && !is_held; point++)
            a[point][k] =
                described(first, get(first, of_a), a_type, bits == 16 && get(first, first->count - 2), point, k);
    }
    for (int t = 0; t < THREADS; t++) {
        require(threads[t]->text == first->text && get(threads[t], of_b) == get(first, of_b), first,
                "differs among the threads of a warpgroup");
        for (int k = 0; is_held && k < M * depth / THREADS; k++) {
            place at = place_in_a(bits, t % LANES / 4, t % 4, k);
            a[t / LANES * 16 + at.row][at.column] = element(threads[t], of_a, a_type, k);
        }
    }
    for (int t = 0; t < THREADS; t++) {
        for (int own = 0; own < n / 2; own++) {
            place at = place_in_c(t % LANES / 4, t % 4, own % 4);
            double sum = get(threads[t], 0) ? element(threads[t], FIRST_ACCUMULATOR, d_type, own) : 0;
            const double *row = a[t / LANES * 16 + at.row], *column = b[own / 4 * 8 + at.column];
            if (a_type[0] == 'e')
                sum = truncated_sum(sum, row, column, depth);
            for (int k = 0; k < depth && a_type[0] != 'e'; k++)
                sum += row[k] * column[k];
            put(threads[t], FIRST_ACCUMULATOR + own,
                d_type[0] == 's' ? (void *)&(uint32_t){(int64_t)sum} : &(float){(float)sum});
        }
    }
}

void multiply_in_warpgroup(instruction *i)
{
    static instruction *waiting[MAX_CLUSTER][MAX_BLOCK_THREADS];
    unsigned thread = current_thread.thread.x;
    waiting[rank_in_cluster()][thread] = i;
    if (arrive_at(NAMED_BARRIERS + (int)(thread / THREADS), THREADS, true))
        multiply(&waiting[rank_in_cluster()][thread - thread % THREADS]);
}
