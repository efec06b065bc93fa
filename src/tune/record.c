#include "tune/record.h"

#include "base/text.h"
#include "exec/compiler/cache_folder.h"
#include "tiler/kernel/kernel_choice.h"
#include "tune/store.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

enum { VERSION = 1 };

static void describe_form(text *t, const nest *n, const affine *f)
{
    for (int l = 0; l < n->loop_count; l++)
        text_add(t, "%" PRId64 ",", f->coefficient[l]);
    text_add(t, "%" PRId64 ";", f->constant);
}

/* Stored records number the operations without the two conversions, which therefore follow the comparisons. */
static int stored_number(expr_kind kind)
{
    enum { CONVERSIONS = EXPR_ADD - EXPR_F32 };
    if (kind > EXPR_GREATER)
        return (int)kind;
    if (kind >= EXPR_ADD)
        return (int)kind - CONVERSIONS;
    return kind >= EXPR_F32 ? (int)kind + EXPR_GREATER - EXPR_F64 : (int)kind;
}

/* Stored files are found by this text, so it must not change. */
const char *record_subject(arena *a, const kernel_plan *k)
{
    /* Residues that share a kernel have the plan of the first. */
    const nest *first_residue = k->shape->tiling->first_residue, *n = first_residue ? first_residue : k->shape->nest;
    text t = {.arena = a};
    text_add(&t, "threads %d reduce %d %d loops", k->threads, n->reduce, n->accumulates + (n->epilogue ? 2 : 0));
    for (int l = 0; l < n->loop_count; l++)
        text_add(&t, " %" PRId64, n->loops[l].extent);
    for (int c = 0; c < n->constraint_count; c++)
        describe_form(&t, n, &n->constraints[c]);
    for (const reference *r = n->references; r < n->references + n->reference_count; r++) {
        text_add(&t, "\n%s", dtype_name(r->value->array->type));
        for (int axis = 0; axis < r->value->array->rank; axis++) {
            text_add(&t, " %" PRId64 ":", r->value->array->shape[axis]);
            describe_form(&t, n, &r->subscripts[axis]);
            if (r->value->array->strides)
                text_add(&t, " by %" PRId64, r->value->array->strides[axis]);
        }
    }
    const tape *body = &k->shape->body;
    for (const operation *op = body->operations; op < body->operations + body->count; op++)
        text_add(&t, "\n%d %d %d %d", stored_number(op->kind), op->reference, op->operand[0], op->operand[1]);
    if (n->epilogue)
        text_add(&t, "\n%d 0 %d %d", stored_number(EXPR_ADD), body->body, body->epilogue);
    if (k->shape->spread.width)
        text_add(&t, "\nspread");
    return text_string(&t);
}

static store_key key_of(arena *a, const kernel_plan *k)
{
    return (store_key){CACHE_TUNING, "tuning", VERSION, k->machine, record_subject(a, k)};
}

/* The model's choice also depends on its weights, the caches, and this library, for which its file's date stands. */
static store_key choice_key_of(arena *a, const kernel_plan *k)
{
    static const char in_library;
    text t = {.arena = a};
    Dl_info library;
    struct stat status = {0};
    if (dladdr(&in_library, &library))
        stat(library.dli_fname, &status);
    text_add(&t, "%s\n%lld %lld", record_subject(a, k), (long long)status.st_size, (long long)status.st_mtime);
    for (work_kind kind = 0; kind < WORK_KINDS; kind++)
        text_add(&t, " %a", time_model_of(k->machine)->seconds[kind]);
    for (const cache_level *c = k->machine->caches; c < k->machine->caches + k->machine->cache_count; c++)
        text_add(&t, " %" PRId64 " %d %d", c->bytes, c->ways, c->cores);
    return (store_key){CACHE_KERNELS, "choice", VERSION, k->machine, text_string(&t)};
}

static bundle_kind bundle_named(const char *name)
{
    bundle_kind kind = 0;
    while (kind < BUNDLE_COUNT && !(name && strcmp(name, bundle_names[kind]) == 0))
        kind++;
    return kind;
}

static bool read_bundle(json_t *object, bundle *b, int *parts)
{
    json_t *loops;
    json_int_t chunk, block;
    int packed;
    if (json_unpack(object, "{so sI si sI sb si}", "loops", &loops, "chunk", &chunk, "entries", &b->entries, "block",
                    &block, "packed", &packed, "parts", parts) ||
        json_array_size(loops) > NEST_MAX_LOOPS)
        return false;
    *b = (bundle){.loop_count = (int)json_array_size(loops),
                  .chunk = chunk,
                  .entries = b->entries,
                  .block = block,
                  .packed = packed};
    for (int l = 0; l < b->loop_count; l++)
        b->loops[l] = (uint8_t)json_integer_value(json_array_get(loops, (size_t)l));
    return true;
}

static bool read_choices(json_t *object, kernel_plan *k)
{
    const char *vector;
    json_t *order;
    int rows_outside, looks_ahead;
    if (json_unpack(object, "{ss si so sb sb}", "vector", &vector, "unroll", &k->unroll, "order", &order,
                    "rows_outside", &rows_outside, "looks_ahead", &looks_ahead))
        return false;
    k->vector = bundle_named(vector);
    k->rows_outside = rows_outside;
    k->looks_ahead = looks_ahead;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        k->order[b] = bundle_named(json_string_value(json_array_get(order, b)));
        if (!read_bundle(json_object_get(object, bundle_names[b]), &k->bundles[b], &k->grid.parts[b]))
            return false;
    }
    return true;
}

static bool load(arena *a, store_key key, kernel_plan *k)
{
    json_t *object = store_load(a, &key);
    kernel_plan recalled = *k;
    bool complete = object && read_choices(object, &recalled);
    json_decref(object);
    if (!complete || !kernel_plan_settle(&recalled))
        return false;
    *k = recalled;
    return true;
}

static bool save(arena *a, store_key key, const kernel_plan *k, hbltile_diag *diag)
{
    json_t *object =
        json_pack("{ss si s[ssss] sb sb}", "vector", bundle_names[k->vector], "unroll", k->unroll, "order",
                  bundle_names[k->order[0]], bundle_names[k->order[1]], bundle_names[k->order[2]],
                  bundle_names[k->order[3]], "rows_outside", k->rows_outside, "looks_ahead", k->looks_ahead);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        const bundle *b = &k->bundles[kind];
        json_t *loops = json_array();
        for (int l = 0; l < b->loop_count; l++)
            json_array_append_new(loops, json_integer(b->loops[l]));
        json_object_set_new(object, bundle_names[kind],
                            json_pack("{so sI si sI sb si}", "loops", loops, "chunk", (json_int_t)b->chunk, "entries",
                                      b->entries, "block", (json_int_t)b->block, "packed", b->packed, "parts",
                                      k->grid.parts[kind]));
    }
    return store_save(a, &key, object, diag);
}

bool record_recall(kernel_plan *k)
{
    arena scratch = {0};
    bool found = load(&scratch, key_of(&scratch, k), k);
    arena_free(&scratch);
    return found;
}

/* A plan that was measured without a spread operand stands above the model's choice of one. */
static bool recall_unspread(kernel_plan *k)
{
    kernel_plan plain = *k;
    plain.shape = k->shape->spread.unspread;
    if (!plain.shape || !record_recall(&plain))
        return false;
    *k = plain;
    return true;
}

void record_choose(kernel_plan *k)
{
    arena scratch = {0};
    if (!record_recall(k) && !recall_unspread(k) && !kernel_choose_for_panels(k) &&
        !load(&scratch, choice_key_of(&scratch, k), k)) {
        kernel_choose(k);
        save(&scratch, choice_key_of(&scratch, k), k, NULL); /* if that fails, the next run chooses again */
    }
    arena_free(&scratch);
}

bool record_save(arena *a, const kernel_plan *k, hbltile_diag *diag)
{
    return save(a, key_of(a, k), k, diag);
}
