#include "cli/factor_files.h"

#include "cli/shell.h"
#include "io/npy.h"
#include "io/tns.h"

#include <criterion/criterion.h>
#include <math.h>
#include <sys/stat.h>

static void save(const char *path, int axes, const int64_t *shape, const double *data)
{
    FILE *stream = fopen(path, "wb");
    cr_assert_not_null(stream);
    npy_write(stream, DTYPE_F64, axes, shape, data);
    cr_assert_eq(fclose(stream), 0);
}

plain_model factor_files_prepare(const coo *t, int rank, int sweeps)
{
    FILE *stream = fopen("x.tns", "wb");
    cr_assert_not_null(stream);
    tns_write(stream, t, 1, false);
    cr_assert_eq(fclose(stream), 0);
    save("x.npy", t->order, t->shape, support_dense_tensor(&shell_arena, t));
    plain_model m = support_random_model(&shell_arena, &(uint64_t){1}, t, rank, rank);
    mkdir("start", 0777);
    for (int mode = 0; mode < t->order; mode++)
        save(arena_format(&shell_arena, "start/mode%d.npy", mode + 1), 2, (const int64_t[]){t->shape[mode], rank},
             m.factors[mode]);
    for (int sweep = 0; sweep < sweeps; sweep++)
        support_plain_sweep(&shell_arena, t, &m, 0);
    return m;
}

static void expect_file(const char *path, int axes, const int64_t *shape, const double *wanted)
{
    npy_file file;
    hbltile_diag diag;
    cr_assert(npy_open(&file, path, &diag), "%s", diag.message);
    cr_assert(file.rank == axes && file.shape[0] == shape[0] && file.shape[axes - 1] == shape[axes - 1], "%s", path);
    const int64_t count = axes == 1 ? shape[0] : shape[0] * shape[1];
    double *got = ARENA_NEW(&shell_arena, double, count), error = 0;
    cr_assert(npy_read(&file, DTYPE_F64, got, &diag));
    npy_close(&file);
    for (int64_t at = 0; at < count; at++)
        error += fabs(got[at] - wanted[at]) / (1 + fabs(wanted[at]));
    cr_expect_lt(error, 1e-7, "%s is off by %g", path, error);
}

void factor_files_expect(const char *folder, const coo *t, const plain_model *wanted)
{
    for (int mode = 0; mode < t->order; mode++)
        expect_file(arena_format(&shell_arena, "%s/mode%d.npy", folder, mode + 1), 2,
                    (const int64_t[]){t->shape[mode], wanted->rank}, wanted->factors[mode]);
    expect_file(arena_format(&shell_arena, "%s/weights.npy", folder), 1, (const int64_t[]){wanted->rank},
                wanted->weights);
}
