#include "decompose/dense_tree.h"

#include "base/pages.h"
#include "decompose/row_routes.h"
#include "exec/buffer.h"
#include "lang/parse.h"
#include "tune/record.h"

#include <math.h>
#include <string.h>

/* The Khatri-Rao products of a step are named by letters, which gives their order among its inputs. */
enum { MAX_GROUPS = 16, SQUARES_BLOCK = 1 << 14, PARALLEL_NUMBERS = 1 << 15, COMPILED_POINTS = 1 << 16 };

static int64_t rows_of(const cp *d, mode_range modes)
{
    int64_t rows = 1;
    for (int mode = modes.first; mode < modes.end; mode++)
        rows *= d->factors[mode].count;
    return rows;
}

static bool is_whole(const cp *d, mode_range modes)
{
    return modes.end - modes.first == d->order;
}

/* Runs of modes with up to so many rows, where a mode alone has no more. Two neighbours together have more. */
static void add_groups(cp *d, dense_step *step, mode_range modes, int64_t most_rows)
{
    for (int first = modes.first, end; first < modes.end; first = end) {
        for (end = first + 1; end < modes.end && rows_of(d, (mode_range){first, end + 1}) <= most_rows;)
            end++;
        *ARENA_PUSH(&d->arena, step->groups, step->group_count) = (mode_range){first, end};
    }
}

static void add_step(cp *d, mode_range source, mode_range target, int64_t source_offset, int64_t most_rows)
{
    dense_step *step = ARENA_PUSH(&d->arena, d->dense->steps, d->dense->step_count);
    *step = (dense_step){.source = source, .target = target, .source_offset = source_offset};
    step->target_offset = is_whole(d, source) ? 0 : source_offset + rows_of(d, source) * d->settings.rank;
    add_groups(d, step, (mode_range){source.first, target.first}, most_rows);
    add_groups(d, step, (mode_range){target.end, source.end}, most_rows);
}

/* The cut whose sides have the fewest rows. On a tie the inner side is the shorter, so that kernels read in order. */
static int balanced_cut(const cp *d, mode_range modes)
{
    int best = modes.first + 1;
    int64_t least = INT64_MAX;
    for (int cut = best; cut < modes.end; cut++) {
        const int64_t rows = rows_of(d, (mode_range){modes.first, cut}) + rows_of(d, (mode_range){cut, modes.end});
        if (rows < least || (rows == least && !d->dense->column_major)) {
            least = rows;
            best = cut;
        }
    }
    return best;
}

static void add_halves(cp *d, mode_range modes, int64_t offset)
{
    if (modes.end - modes.first == 1)
        return;
    const int cut = balanced_cut(d, modes);
    const mode_range halves[] = {{modes.first, cut}, {cut, modes.end}};
    for (int half = 0; half < 2; half++) {
        add_step(d, modes, halves[half], offset, INT64_MAX);
        add_halves(d, halves[half], d->dense->steps[d->dense->step_count - 1].target_offset);
    }
}

/* Sets the tree's bytes, and gives the numbers that are kept. */
static int64_t measure(const cp *d)
{
    dense_tree *tree = d->dense;
    int64_t kept = 0, products = 0;
    for (const dense_step *step = tree->steps; step < tree->steps + tree->step_count; step++) {
        int64_t rows = 0;
        for (int g = 0; g < step->group_count; g++)
            rows += rows_of(d, step->groups[g]);
        products = max64(products, rows * d->settings.rank);
        kept = max64(kept, step->target_offset + rows_of(d, step->target) * d->settings.rank);
    }
    tree->bytes = (kept + products) * (int64_t)sizeof(double);
    return kept;
}

static void choose_steps(cp *d)
{
    dense_tree *tree = d->dense;
    const mode_range all = {0, d->order};
    add_halves(d, all, 0);
    measure(d);
    tree->memoized = tree->bytes <= d->settings.memory_bytes;
    if (!tree->memoized) {
        tree->steps = NULL;
        tree->step_count = 0;
        for (int mode = 0; mode < d->order; mode++)
            add_step(d, all, (mode_range){mode, mode + 1}, 0, (int64_t)sqrt((double)rows_of(d, all)) + 1);
    }
    const int64_t kept = measure(d);
    tree->kept = PAGES_NEW(&d->arena, double, kept);
    tree->products = PAGES_NEW(&d->arena, double, tree->bytes / (int64_t)sizeof(double) - kept);
}

/* Y[y,r] = X[a,y,b] * A[a,r] * B[b,r], or the like. */
static const char *program_of(cp *d, dense_step *step)
{
    text sizes = {.arena = &d->arena}, products = {.arena = &d->arena};
    char indices[MAX_GROUPS + 2] = "", subscripts[2 * sizeof indices] = "";
    int count = 0;
    text_add(&sizes, "size r = %d; size y = %lld; ", d->settings.rank, (long long)rows_of(d, step->target));
    for (int g = 0; g <= step->group_count; g++) {
        if (count == g && (g == step->group_count || step->groups[g].first >= step->target.end))
            indices[count++] = 'y';
        if (g == step->group_count)
            break;
        indices[count++] = (char)('a' + g);
        text_add(&sizes, "size %c = %lld; ", 'a' + g, (long long)rows_of(d, step->groups[g]));
        text_add(&products, " * %c[%c,r]", 'A' + g, 'a' + g);
    }
    for (int64_t k = 0; k < count; k++) {
        subscripts[2 * k] = indices[d->dense->column_major ? count - 1 - k : k];
        subscripts[2 * k + 1] = k + 1 < count ? ',' : '\0';
    }
    const bool whole = is_whole(d, step->source);
    if (whole)
        text_add(&sizes, "array X[%s] %s; ", subscripts, dtype_name(d->dense->type));
    step->statement =
        arena_format(&d->arena, "Y[y,r] = X[%s%s]%s", subscripts, whole ? "" : ",r", text_string(&products));
    return arena_format(&d->arena, "%s%s", text_string(&sizes), step->statement);
}

static void add_indices(text *t, mode_range modes)
{
    for (int mode = modes.first; mode < modes.end; mode++)
        text_add(t, "m%d,", mode);
}

/* A run of modes is no run in the tensor's memory, so each has an index: Y[m1,m2,r] = X[m1,m0,m2] * A[m0,r]. */
static const char *shuffled_program_of(cp *d, dense_step *step)
{
    text sizes = {.arena = &d->arena}, tensor = {.arena = &d->arena}, statement = {.arena = &d->arena};
    for (int mode = 0; mode < d->order; mode++) {
        text_add(&sizes, "size m%d = %lld; ", mode, (long long)d->factors[mode].count);
        text_add(&tensor, "%sm%d", mode ? "," : "X[", d->dense->shuffled[mode]);
    }
    text_add(&statement, "Y[");
    add_indices(&statement, step->target);
    text_add(&statement, "r] = %s]", text_string(&tensor));
    for (int g = 0; g < step->group_count; g++) {
        text_add(&statement, " * %c[", 'A' + g);
        add_indices(&statement, step->groups[g]);
        text_add(&statement, "r]");
    }
    step->statement = text_string(&statement);
    return arena_format(&d->arena, "size r = %d; %sarray %s] %s; %s", d->settings.rank, text_string(&sizes),
                        text_string(&tensor), dtype_name(d->dense->type), step->statement);
}

executor *dense_tree_compile(cp *d, const program *p, int64_t points, hbltile_diag *diag)
{
    const plan_options options = {.threads = d->settings.threads,
                                  .compile = points >= COMPILED_POINTS ? COMPILE_ALWAYS : COMPILE_AUTO,
                                  .choose = record_choose};
    executor *made = executor_make(&d->arena, p, &d->machine, &options, diag);
    if (made && executor_notice(made))
        d->notice = executor_notice(made);
    return made;
}

static bool compile_step(cp *d, dense_step *step, hbltile_diag *diag)
{
    const char *source = (d->dense->shuffled && is_whole(d, step->source) ? shuffled_program_of : program_of)(d, step);
    const program *p = loopnest_parse(&d->arena, source, strlen(source), NULL, diag);
    const int64_t points = saturating_mul(rows_of(d, step->source), d->settings.rank);
    step->flops = (double)points * (1 + step->group_count);
    step->executor = p ? dense_tree_compile(d, p, points, diag) : NULL;
    return step->executor;
}

#define SUM_SQUARES(type)                                                                                              \
    _Pragma("omp simd reduction(+ : sum)") for (int64_t at = first; at < end; at++) sum +=                             \
        (double)((const type *)tensor->data)[at] * ((const type *)tensor->data)[at]

static double squares_of_block(const cp_tensor *tensor, int64_t first, int64_t end)
{
    double sum = 0;
    if (tensor->type == DTYPE_F32) {
        SUM_SQUARES(float);
    } else {
        SUM_SQUARES(double);
    }
    return sum;
}

double dense_tree_squares(cp *d, const cp_tensor *tensor, int64_t count)
{
    const int64_t blocks = ceil_div(count, SQUARES_BLOCK);
    double *sums = ARENA_NEW(&d->scratch, double, blocks);
#pragma omp parallel for schedule(static) num_threads(d->settings.threads) if (count >= PARALLEL_NUMBERS)
    for (int64_t b = 0; b < blocks; b++)
        sums[b] = squares_of_block(tensor, b * SQUARES_BLOCK, min64(count, (b + 1) * SQUARES_BLOCK));
    long double sum = 0;
    for (int64_t b = 0; b < blocks; b++)
        sum += sums[b];
    arena_free(&d->scratch);
    return (double)sum;
}

static bool axes_run(const cp *d, const int *axes, int first, int step)
{
    for (int place = 0; place < d->order; place++)
        if (axes[place] != first + place * step)
            return false;
    return true;
}

int dense_tree_mode_at(const cp *d, int place)
{
    if (d->dense->shuffled)
        return d->dense->shuffled[place];
    return d->dense->column_major ? d->order - 1 - place : place;
}

bool dense_tree_take(cp *d, const cp_tensor *tensor, hbltile_diag *diag)
{
    const int *axes = tensor->axes;
    const span *box = tensor->box;
    dense_tree *tree = d->dense = ARENA_NEW(&d->arena, dense_tree, 1);
    *tree = (dense_tree){
        .data = tensor->data, .type = tensor->type, .column_major = axes && axes_run(d, axes, d->order - 1, -1)};
    if (axes && !tree->column_major && !axes_run(d, axes, 0, 1))
        tree->shuffled = ARENA_COPY(&d->arena, axes, d->order);
    d->entries = 1;
    for (int mode = 0; mode < d->order; mode++) {
        cp_factor *f = &d->factors[mode];
        d->entries *= d->shape[mode];
        f->count = f->owned_count = box ? box[mode].count : d->shape[mode];
        f->ids = ARENA_NEW(&d->arena, int64_t, f->count);
        for (int64_t at = 0; at < f->count; at++)
            f->ids[at] = box ? box[mode].first + at : at;
        if (box)
            row_routes_make(d, mode, box[mode], NULL);
    }
    return cp_allocate(d, dense_tree_squares(d, tensor, rows_of(d, (mode_range){0, d->order})), diag);
}

bool dense_tree_make_steps(cp *d, hbltile_diag *diag)
{
    dense_tree *tree = d->dense;
    if (rows_of(d, (mode_range){0, d->order}))
        choose_steps(d);
    bool compiled = true;
    for (int s = 0; compiled && s < tree->step_count; s++)
        compiled = compile_step(d, &tree->steps[s], diag);
    return cp_agree(d, compiled, diag);
}

/* Its rows are in the order of the tensor's memory. Those that differ only in the innermost mode share the rest. */
static void khatri_rao(const cp *d, mode_range modes, double *product)
{
    const int rank = d->settings.rank, outward = d->dense->column_major ? 1 : -1;
    const int innermost = outward > 0 ? modes.first : modes.end - 1;
    const cp_factor *inner = &d->factors[innermost];
    const int64_t rows = rows_of(d, modes);
#pragma omp parallel for schedule(static) num_threads(d->settings.threads) if (rows * rank >= PARALLEL_NUMBERS)
    for (int64_t outer = 0; outer < rows / inner->count; outer++) {
        double *first = product + outer * inner->count * rank;
        for (int r = 0; r < rank; r++)
            first[r] = 1;
        int64_t rest = outer;
        for (int mode = innermost + outward; mode >= modes.first && mode < modes.end; mode += outward) {
            const cp_factor *f = &d->factors[mode];
            for (int r = 0; r < rank; r++)
                first[r] *= f->rows[rest % f->count * d->width + r];
            rest /= f->count;
        }
        for (int64_t i = inner->count - 1; i >= 0; i--)
#pragma omp simd
            for (int r = 0; r < rank; r++)
                first[i * rank + r] = first[r] * inner->rows[i * d->width + r];
    }
}

static bool run_step(const cp *d, dense_step *step, hbltile_diag *diag)
{
    const dense_tree *tree = d->dense;
    const double start = cp_clock();
    const void *inputs[MAX_GROUPS + 1];
    double *product = tree->products;
    for (int g = 0; g < step->group_count; g++) {
        khatri_rao(d, step->groups[g], product);
        inputs[g] = product;
        product += rows_of(d, step->groups[g]) * d->settings.rank;
    }
    inputs[step->group_count] = is_whole(d, step->source) ? tree->data : tree->kept + step->source_offset;
    void *result = tree->kept + step->target_offset;
    const bool ran = executor_run(step->executor, inputs, &result, diag);
    step->seconds = cp_clock() - start;
    return ran;
}

bool dense_tree_run(const cp *d, int mode, hbltile_diag *diag)
{
    const dense_tree *tree = d->dense;
    const cp_factor *f = &d->factors[mode];
    const double *result = NULL;
    for (dense_step *step = tree->steps; step != tree->steps + tree->step_count; step++)
        if (step->target.first == mode) {
            if (!run_step(d, step, diag))
                return false;
            result = tree->kept + step->target_offset;
        }
    for (int64_t at = 0; at < f->count; at++)
        for (int r = 0; r < d->settings.rank; r++)
            f->rows[at * d->width + r] = result ? result[at * d->settings.rank + r] : 0; /* a box may be empty */
    return true;
}

void dense_tree_free(dense_tree *tree)
{
    for (int s = 0; tree && s < tree->step_count; s++)
        executor_free(tree->steps[s].executor);
}
