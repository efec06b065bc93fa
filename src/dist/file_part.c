#include "dist/file_part.h"

#include "dist/npy_part.h"

bool file_part_open(comm *c, array_file *file, const char *path, const char *name, tns_base asked, hbltile_diag *diag)
{
    return comm_agree(c, npy_part_check(path, diag) && array_file_open(file, path, name, asked, diag), diag);
}

/* Makes one rank's summary that of all. */
static void combine(comm *c, tns_summary *summary, int order)
{
    int64_t *offsets[] = {&summary->zero_at, &summary->extent_at, &summary->above_at, &summary->below_at};
    enum { OFFSETS = sizeof offsets / sizeof *offsets };
    double count = (double)summary->count, largest[OFFSETS + COO_MAX_ORDER];
    for (int k = 0; k < OFFSETS + order; k++)
        largest[k] = (double)(k < OFFSETS ? *offsets[k] : summary->largest[k - OFFSETS]);

    comm_all_reduce(c, &count, 1, REDUCE_SUM);
    comm_all_reduce(c, largest, OFFSETS + order, REDUCE_MAX);

    summary->count = (int64_t)count;
    for (int k = 0; k < OFFSETS + order; k++)
        *(k < OFFSETS ? offsets[k] : &summary->largest[k - OFFSETS]) = (int64_t)largest[k];
}

bool file_part_read_entries(arena *a, comm *c, array_file *file, int threads, coo *t, int64_t *count,
                            hbltile_diag *diag)
{
    tns_summary summary = {0};
    bool read = comm_agree(c, array_file_read_part(a, file, c->rank, c->size, t, &summary, threads, diag), diag);
    if (read) {
        combine(c, &summary, file->list.order);
        read = comm_agree(c, array_file_settle(file, &summary, t, diag), diag);
    }
    *count = summary.count;
    array_file_close(file);
    return read;
}
