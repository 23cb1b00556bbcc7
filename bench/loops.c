/* The CPU's peers where there is no library: the loops that one would write first, with OpenMP's usual pragmas. Each
 * takes the sizes of its kernel in alphabetical order, then its inputs and its output. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* Python finds them by name. */

void jacobi(long h, long w, const float u[h][w], const float f[h][w], float h2, float v[restrict h][w])
{
#pragma omp parallel for
    for (long i = 0; i < h; i++)
        for (long j = 0; j < w; j++)
            v[i][j] = 0.25F * ((i ? u[i - 1][j] : 0) + (i + 1 < h ? u[i + 1][j] : 0) + (j ? u[i][j - 1] : 0) +
                               (j + 1 < w ? u[i][j + 1] : 0) + h2 * f[i][j]);
}

static void heat_row(long w, const float *above, const float *row, const float *below, float *restrict next)
{
    next[0] = row[0] + 0.2F * (above[0] + below[0] + row[1] - 4 * row[0]);
    for (long x = 1; x < w - 1; x++)
        next[x] = row[x] + 0.2F * (above[x] + below[x] + row[x - 1] + row[x + 1] - 4 * row[x]);
    next[w - 1] = row[w - 1] + 0.2F * (above[w - 1] + below[w - 1] + row[w - 2] - 4 * row[w - 1]);
}

/* One sweep for each step. */
void heat(long h, long w, const float *u, long steps, float *v)
{
    float *spare = calloc((size_t)((h + 1) * w), sizeof *spare), *zeros = spare + h * w;
    for (long left = steps; left > 0; left--) {
        float *next = left % 2 ? v : spare;
#pragma omp parallel for
        for (long y = 0; y < h; y++)
            heat_row(w, y ? &u[(y - 1) * w] : zeros, &u[y * w], y + 1 < h ? &u[(y + 1) * w] : zeros, &next[y * w]);
        u = next;
    }
    free(spare);
}

void heat3d(long d, long h, long w, const double u[d][h][w], double v[restrict d - 2][h - 2][w - 2])
{
#pragma omp parallel for
    for (long z = 1; z < d - 1; z++)
        for (long y = 1; y < h - 1; y++)
            for (long x = 1; x < w - 1; x++)
                v[z - 1][y - 1][x - 1] = 0.4 * u[z][y][x] + 0.1 * (u[z - 1][y][x] + u[z + 1][y][x] + u[z][y - 1][x] +
                                                                   u[z][y + 1][x] + u[z][y][x - 1] + u[z][y][x + 1]);
}

void gemv(long k, long m, const float a[m][k], const float *x, float *restrict y)
{
#pragma omp parallel for
    for (long i = 0; i < m; i++) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (long p = 0; p < k; p++)
            sum += a[i][p] * x[p];
        y[i] = sum;
    }
}

void vecadd(long n, const float *a, const float *b, float *restrict c)
{
#pragma omp parallel for
    for (long i = 0; i < n; i++)
        c[i] = a[i] + b[i];
}

void minplus(long k, long m, long n, const float a[m][k], const float b[k][n], float c[restrict m][n])
{
#pragma omp parallel for
    for (long i = 0; i < m; i++) {
        for (long j = 0; j < n; j++)
            c[i][j] = INFINITY;
        for (long p = 0; p < k; p++)
            for (long j = 0; j < n; j++)
                c[i][j] = a[i][p] + b[p][j] < c[i][j] ? a[i][p] + b[p][j] : c[i][j];
    }
}

void nearest(long d, long k, long n, const float x[n][d], const float centre[k][d], long *restrict label)
{
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        float best = INFINITY;
        for (long j = 0; j < k; j++) {
            float sum = 0;
            for (long p = 0; p < d; p++)
                sum += (x[i][p] - centre[j][p]) * (x[i][p] - centre[j][p]);
            label[i] = sum < best ? j : label[i];
            best = sum < best ? sum : best;
        }
    }
}

void ccsdt(long a, long b, long c, long d, long e, long f, long g, const float x[g][d][a * b],
           const float y[e * f][g][c], float z[restrict a * b][c][d][e * f])
{
#pragma omp parallel for collapse(3)
    for (long ab = 0; ab < a * b; ab++) {
        for (long i = 0; i < c; i++) {
            for (long j = 0; j < d; j++) {
                for (long ef = 0; ef < e * f; ef++) {
                    float sum = 0;
                    for (long p = 0; p < g; p++)
                        sum += x[p][j][ab] * y[ef][p][i];
                    z[ab][i][j][ef] = sum;
                }
            }
        }
    }
}

void conv_stride2(long b, long c, long h, long k, long r, long s, long w, const float x[b][h][w * c],
                  const float f[k][r][s * c], float y[restrict b][(h - r) / 2 + 1][(w - s) / 2 + 1][k])
{
#pragma omp parallel for collapse(3)
    for (long n = 0; n < b; n++) {
        for (long i = 0; i <= (h - r) / 2; i++) {
            for (long j = 0; j <= (w - s) / 2; j++) {
                for (long o = 0; o < k; o++) {
                    float sum = 0;
                    for (long p = 0; p < r; p++)
                        for (long q = 0; q < s * c; q++)
                            sum += x[n][2 * i + p][2 * j * c + q] * f[o][p][q];
                    y[n][i][j][o] = sum;
                }
            }
        }
    }
}

void softmax(long m, long n, const float x[m][n], float y[restrict m][n])
{
#pragma omp parallel for
    for (long i = 0; i < m; i++) {
        float top = -INFINITY, total = 0;
        for (long j = 0; j < n; j++)
            top = x[i][j] > top ? x[i][j] : top;
        for (long j = 0; j < n; j++)
            total += y[i][j] = expf(x[i][j] - top);
        for (long j = 0; j < n; j++)
            y[i][j] /= total;
    }
}

void gemm_int8(long k, long m, long n, const int8_t a[m][k], const int8_t b[n][k], int32_t c[restrict m][n])
{
#pragma omp parallel for
    for (long i = 0; i < m; i++) {
        for (long j = 0; j < n; j++) {
            int32_t sum = 0;
            for (long p = 0; p < k; p++)
                sum += a[i][p] * b[j][p];
            c[i][j] = sum;
        }
    }
}

void gemv_int4(long k, long m, const uint8_t w[m][k / 2], const float scale[m][k / 128], const float *x,
               float *restrict y)
{
#pragma omp parallel for
    for (long i = 0; i < m; i++) {
        float total = 0;
        for (long group = 0; group < k / 128; group++) {
            float sum = 0;
#pragma omp simd reduction(+ : sum)
            for (long p = 64 * group; p < 64 * group + 64; p++)
                sum += (float)((w[i][p] & 15) - 8) * x[2 * p] + (float)((w[i][p] >> 4) - 8) * x[2 * p + 1];
            total += sum * scale[i][group];
        }
        y[i] = total;
    }
}

void widest_path(long k, long m, long n, const float a[m][k], const float b[k][n], float c[restrict m][n])
{
#pragma omp parallel for
    for (long i = 0; i < m; i++) {
        for (long j = 0; j < n; j++)
            c[i][j] = -INFINITY;
        for (long p = 0; p < k; p++) {
            for (long j = 0; j < n; j++) {
                float width = a[i][p] < b[p][j] ? a[i][p] : b[p][j];
                c[i][j] = width > c[i][j] ? width : c[i][j];
            }
        }
    }
}

void hamming(long k, long m, long n, const uint64_t a[m][k], const uint64_t b[n][k], int32_t far[restrict m][n])
{
#pragma omp parallel for
    for (long i = 0; i < m; i++) {
        for (long j = 0; j < n; j++) {
            int32_t sum = 0;
            for (long p = 0; p < k; p++)
                sum += __builtin_popcountll(a[i][p] ^ b[j][p]);
            far[i][j] = sum;
        }
    }
}

void mttkrp(long m, long n, long k, long r, const float x[m][n][k], const float b[n][r], const float c[k][r],
            float y[restrict m][r])
{
#pragma omp parallel for
    for (long i = 0; i < m; i++) {
        for (long q = 0; q < r; q++)
            y[i][q] = 0;
        for (long j = 0; j < n; j++)
            for (long p = 0; p < k; p++)
                for (long q = 0; q < r; q++)
                    y[i][q] += x[i][j][p] * b[j][q] * c[p][q];
    }
}

void cube(long d, long h, long w, const float u[d][h][w], const float f[27], float v[restrict d - 2][h - 2][w - 2])
{
#pragma omp parallel for
    for (long z = 0; z < d - 2; z++) {
        for (long y = 0; y < h - 2; y++) {
            for (long x = 0; x < w - 2; x++) {
                float sum = 0;
#pragma GCC unroll 27
                for (long p = 0; p < 27; p++)
                    sum += u[z + p / 9][y + p / 3 % 3][x + p % 3] * f[p];
                v[z][y][x] = sum;
            }
        }
    }
}

void grey(long h, long w, const uint8_t x[h * w][3], uint8_t *restrict y)
{
#pragma omp parallel for
    for (long i = 0; i < h * w; i++)
        y[i] = (uint8_t)((77 * x[i][0] + 150 * x[i][1] + 29 * x[i][2]) >> 8);
}

void polar(long n, const float *x, const float *y, float *restrict z)
{
#pragma omp parallel for
    for (long i = 0; i < n; i++)
        z[i] = powf(x[i] * x[i] + y[i] * y[i], 0.3F) * atan2f(y[i], x[i]);
}
