/* Time loops as a careful C programmer writes them: two buffers that swap, an interior without tests, and OpenMP. The
 * border keeps its first values. With `is_wide`, the rows ask for vectors of 64 bytes, which compilers seldom choose.
 */
#include <stdint.h>

/* The grid has `planes` squares of that side, or is one square if that is 1. `steps` is even, so the result is in u. */
int stencils_diffusion(double *u, double *v, const double *start, int64_t planes, int64_t side, int steps, int is_wide);
int stencils_wave(float *u, float *old, const float *start, const float *speed, int64_t planes, int64_t side, int steps,
                  int is_wide);

// NOLINTBEGIN(bugprone-branch-clone): the check does not see into OpenMP loops
#define FOR_ROW(first, end, statement)                                                                                 \
    if (is_wide) {                                                                                                     \
        _Pragma("omp simd simdlen(16)") for (int64_t x = (first); x < (end); x++)(statement);                          \
    } else {                                                                                                           \
        _Pragma("omp simd") for (int64_t x = (first); x < (end); x++)(statement);                                      \
    }

#define ROW_PAIR(r) (u[x - (r)] + u[x + (r)])
#define RING_2D(r) (u[x - (r)*side] + u[x + (r)*side] + ROW_PAIR(r))
#define RING_3D(r) (u[x - (r)*side * side] + u[x + (r)*side * side] + RING_2D(r))
#define WAVE(RING, centre)                                                                                             \
    old[x] = 2 * u[x] - old[x] +                                                                                       \
             speed[x] * speed[x] *                                                                                     \
                 ((centre)*u[x] + 8.F / 5 * RING(1) - 1.F / 5 * RING(2) + 8.F / 315 * RING(3) - 1.F / 560 * RING(4))

enum { WAVE_RADIUS = 4 };

static void diffusion_step(double *restrict v, const double *restrict u, int64_t planes, int64_t side, int is_wide)
{
    const int64_t border = planes > 1;
#pragma omp parallel for collapse(2)
    for (int64_t i = border; i < planes - border; i++)
        for (int64_t j = 1; j < side - 1; j++) {
            const int64_t row = (i * side + j) * side;
            if (planes > 1) {
                FOR_ROW(row + 1, row + side - 1, v[x] = 0.4 * u[x] + 0.1 * RING_3D(1))
            } else {
                FOR_ROW(row + 1, row + side - 1, v[x] = 0.6 * u[x] + 0.1 * RING_2D(1))
            }
        }
}

int stencils_diffusion(double *u, double *v, const double *start, int64_t planes, int64_t side, int steps, int is_wide)
{
#pragma omp parallel for
    for (int64_t x = 0; x < planes * side * side; x++)
        u[x] = v[x] = start[x];
    for (int step = 0; step < steps; step += 2) {
        diffusion_step(v, u, planes, side, is_wide);
        diffusion_step(u, v, planes, side, is_wide);
    }
    return 0;
}

/* The next level takes the place of the one before. */
static void wave_step(float *restrict old, const float *restrict u, const float *restrict speed, int64_t planes,
                      int64_t side, int is_wide)
{
    const int64_t border = planes > 1 ? WAVE_RADIUS : 0;
#pragma omp parallel for collapse(2)
    for (int64_t i = border; i < planes - border; i++)
        for (int64_t j = WAVE_RADIUS; j < side - WAVE_RADIUS; j++) {
            const int64_t row = (i * side + j) * side;
            if (planes > 1) {
                FOR_ROW(row + WAVE_RADIUS, row + side - WAVE_RADIUS, WAVE(RING_3D, -3 * 205.F / 72))
            } else {
                FOR_ROW(row + WAVE_RADIUS, row + side - WAVE_RADIUS, WAVE(RING_2D, -2 * 205.F / 72))
            }
        }
}

int stencils_wave(float *u, float *old, const float *start, const float *speed, int64_t planes, int64_t side, int steps,
                  int is_wide)
{
#pragma omp parallel for
    for (int64_t x = 0; x < planes * side * side; x++)
        u[x] = old[x] = start[x];
    for (int step = 0; step < steps; step += 2) {
        wave_step(old, u, speed, planes, side, is_wide);
        wave_step(u, old, speed, planes, side, is_wide);
    }
    return 0;
}
// NOLINTEND(bugprone-branch-clone)
