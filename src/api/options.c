#include "api/options.h"

#include "api/call.h"
#include "api/option_uses.h"
#include "loopnest/number.h"
#include "tiler/grid.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_LINE_BYTES = 1 << 16,
    MAX_WAYS = 1 << 16,
    MAX_TUNE_SECONDS = 86400,
    MAX_SNAPSHOTS = 1000000000,
    MAX_REPEAT = 1000000000
};

typedef struct {
    hbltile_options *options;
    const char *name, *value;
    int rank;
    const int64_t *shape;
    bool sparse;
    int64_t entries;
} setting;

const hbltile_options *options_or_defaults(const hbltile_options *options)
{
    static const hbltile_options defaults;
    return options ? options : &defaults;
}

static int place_among_given(const hbltile_options *options, const char *name)
{
    int at = 0;
    while (at < options->given_count && strcmp(options->given[at], name) != 0)
        at++;
    return at;
}

bool options_has(const hbltile_options *options, const char *name)
{
    return place_among_given(options, name) < options->given_count;
}

hbltile_status hbltile_options_new(hbltile_options **options, hbltile_diag *diag)
{
    *options = calloc(1, sizeof **options);
    return *options ? HBLTILE_OK : api_no_memory(diag);
}

void hbltile_options_free(hbltile_options *options)
{
    if (options)
        arena_free(&options->arena);
    free(options);
}

static bool *switch_named(hbltile_options *o, const char *name)
{
    const struct {
        const char *name;
        bool *field;
    } switches[] = {{"any-extents", &o->any_extents},
                    {"describe", &o->settings.describe},
                    {"double-buffer", &o->settings.double_buffer},
                    {"explain", &o->settings.explain},
                    {"dot", &o->settings.dot},
                    {"fast-math", &o->settings.fast_math},
                    {"winograd", &o->settings.winograd},
                    {"no-optimize", &o->settings.no_optimize},
                    {"nonnegative", &o->cp.nonnegative},
                    {"optimized", &o->settings.optimized},
                    {"simulate", &o->settings.simulate},
                    {"only-kept", &o->only_kept},
                    {"trust-symmetry", &o->settings.trust_symmetry},
                    {"mpi", &o->mpi},
                    {"check", &o->check}};
    for (size_t s = 0; s < sizeof switches / sizeof *switches; s++)
        if (strcmp(name, switches[s].name) == 0)
            return switches[s].field;
    return NULL;
}

/* These can be judged only beside a program. */
static const char **text_named(hbltile_options *o, const char *name)
{
    const struct {
        const char *name;
        const char **field;
    } texts[] = {{"c-file", &o->c.path},
                 {"function", &o->c.function},
                 {"grid", &o->settings.grid},
                 {"multiple-of", &o->settings.multiple_of},
                 {"name", &o->settings.name},
                 {"of", &o->c.of},
                 {"order", &o->settings.order},
                 {"tile", &o->settings.tile},
                 {"wrt", &o->c.wrt}};
    for (size_t t = 0; t < sizeof texts / sizeof *texts; t++)
        if (strcmp(name, texts[t].name) == 0)
            return texts[t].field;
    return NULL;
}

static bool set_line_bytes(hbltile_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    int bytes;
    if (!quantity_integer(option, text, 1, MAX_LINE_BYTES, &bytes, diag))
        return false;
    if (bytes & (bytes - 1))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s takes a power of two, not %d", option, bytes);
    o->settings.line_bytes = bytes;
    return true;
}

static bool set_tune_seconds(hbltile_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    size_binding seconds;
    if (!quantity_size(text, &seconds, NULL) || !(seconds.number > 0 && seconds.number <= MAX_TUNE_SECONDS))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "%s takes a number of seconds above 0 and up to %d, not '%.60s'", option, MAX_TUNE_SECONDS,
                         text);
    o->settings.tune_seconds = seconds.number;
    return true;
}

static bool set_rate(double *rate, const char *option, const char *text, hbltile_diag *diag)
{
    size_binding given;
    if (!quantity_size(text, &given, NULL) || !(given.number >= 1 && given.number <= 1e24))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "%s takes a number from 1 to 1e24, such as 25.6e9, not '%.60s'", option, text);
    *rate = given.number;
    return true;
}

static bool set_compile_policy(hbltile_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    static const char *const names[] = {
        [COMPILE_AUTO] = "auto", [COMPILE_ALWAYS] = "always", [COMPILE_NEVER] = "never"};
    for (compile_policy policy = COMPILE_AUTO; policy <= COMPILE_NEVER; policy++)
        if (strcmp(text, names[policy]) == 0) {
            o->settings.compile = policy;
            return true;
        }
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is auto, always or never, not '%.60s'", option, text);
}

static bool set_device(hbltile_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    const size_t length = strcspn(text, ":");
    for (device_kind kind = DEVICE_CPU; kind < DEVICE_KINDS; kind++) {
        const char *name = device_kind_name(kind);
        int number = 0;
        if (strlen(name) != length || strncmp(text, name, length) != 0)
            continue;
        if (text[length] &&
            (kind == DEVICE_CPU || !quantity_integer(option, text + length + 1, 0, DEVICE_MAX_NUMBER, &number, NULL)))
            break;
        o->settings.device = kind;
        o->settings.device_number = number;
        return true;
    }
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                     "%s is cpu, cuda or opencl, or with a device's number such as cuda:1; not '%.60s'", option, text);
}

static bool set_last_pass(arena *scratch, hbltile_options *o, const char *name, hbltile_diag *diag)
{
    if (!pipeline_pass_named(scratch, name, &o->settings.last_pass, diag))
        return false;
    o->settings.stops_early = true;
    return true;
}

static bool keep_array(hbltile_options *o, const char *name)
{
    for (int k = 0; k < o->kept_count; k++)
        if (strcmp(o->kept[k], name) == 0)
            return true;
    const char *copy = arena_format(&o->arena, "%s", name);
    *ARENA_PUSH(&o->arena, o->kept, o->kept_count) = copy;
    return true;
}

static bool add_preprocessor_argument(hbltile_options *o, char letter, const char *text, hbltile_diag *diag)
{
    if (!*text)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "-%c needs a value", letter);
    const char *argument = arena_format(&o->arena, "-%c%s", letter, text);
    *ARENA_PUSH(&o->arena, o->c.arguments, o->c.argument_count) = argument;
    return true;
}

static bool set_index_base(hbltile_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    if (strcmp(text, "0") != 0 && strcmp(text, "1") != 0)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is 0 or 1, not '%.60s'", option, text);
    o->index_base = (tns_base){*text == '0', TNS_ASKED};
    return true;
}

static bool set_accumulator(hbltile_options *o, const char *option, const char *text, hbltile_diag *diag)
{
    if (!dtype_from_name(text, &o->settings.accumulator))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s takes a type, such as f32 or i32; not '%.60s'", option,
                         text);
    o->settings.has_accumulator = true;
    return true;
}

static bool store_value(arena *scratch, const setting *s, hbltile_diag *diag)
{
    hbltile_options *o = s->options;
    const char *option = arena_format(scratch, "--%.60s", s->name);
    if (strcmp(s->name, "accumulator") == 0)
        return set_accumulator(o, option, s->value, diag);
    if (strcmp(s->name, "after") == 0)
        return set_last_pass(scratch, o, s->value, diag);
    if (strcmp(s->name, "bandwidth") == 0)
        return set_rate(&o->settings.bandwidth, option, s->value, diag);
    if (strcmp(s->name, "cache") == 0)
        return quantity_capacities(&o->arena, option, s->value, &o->settings.cache, diag);
    if (strcmp(s->name, "compile") == 0)
        return set_compile_policy(o, option, s->value, diag);
    if (strcmp(s->name, "define") == 0 || strcmp(s->name, "include") == 0)
        return add_preprocessor_argument(o, *s->name == 'd' ? 'D' : 'I', s->value, diag);
    if (strcmp(s->name, "device") == 0)
        return set_device(o, option, s->value, diag);
    if (strcmp(s->name, "dtype") == 0)
        return dtype_from_name(s->value, &o->type) ||
               DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "%s is f64, f32, c128, c64, f16, bf16, i64, i32, i16, i8 or bool; not '%.60s'", option,
                         s->value);
    if (strcmp(s->name, "gpu") == 0)
        return quantity_gpu(&o->arena, option, s->value, &o->settings.gpu, diag);
    if (strcmp(s->name, "index-base") == 0)
        return set_index_base(o, option, s->value, diag);
    if (strcmp(s->name, "keep") == 0)
        return keep_array(o, s->value);
    if (strcmp(s->name, "later") == 0) {
        const char *input = arena_format(&o->arena, "%s", s->value);
        *ARENA_PUSH(&o->arena, o->later, o->later_count) = input;
        return true;
    }
    if (strcmp(s->name, "line-bytes") == 0)
        return set_line_bytes(o, option, s->value, diag);
    if (strcmp(s->name, "memory") == 0)
        return quantity_bytes(option, s->value, &o->settings.memory_bytes, diag);
    if (strcmp(s->name, "peak") == 0)
        return set_rate(&o->settings.peak, option, s->value, diag);
    if (strcmp(s->name, "ranks") == 0) { /* a number of MPI ranks, or those of a Tucker decomposition */
        if (!cp_options_set(&o->arena, &o->cp, option, s->value, diag))
            return false;
        o->settings.ranks = o->cp.ranks[0];
        return true;
    }
    if (strcmp(s->name, "repeat") == 0)
        return quantity_integer(option, s->value, 1, MAX_REPEAT, &o->settings.repeat, diag);
    if (strcmp(s->name, "snapshots") == 0)
        return quantity_integer(option, s->value, 1, MAX_SNAPSHOTS, &o->settings.snapshots, diag);
    if (strcmp(s->name, "stage") == 0)
        return quantity_integer(option, s->value, 1, 2, &o->stage, diag);
    if (strcmp(s->name, "sweep") == 0)
        return quantity_capacities(&o->arena, option, s->value, &o->settings.sweep, diag);
    if (strcmp(s->name, "threads") == 0)
        return quantity_integer(option, s->value, 1, PLAN_MAX_THREADS, &o->settings.threads, diag);
    if (strcmp(s->name, "tune") == 0)
        return set_tune_seconds(o, option, s->value, diag);
    if (strcmp(s->name, "ways") == 0)
        return quantity_integer(option, s->value, 1, MAX_WAYS, &o->settings.ways, diag);
    if (strcmp(s->name, "weights") == 0)
        return quantity_weights(&o->arena, option, s->value, &o->settings.weights, diag);
    bool *on = switch_named(o, s->name);
    if (on) {
        if (strcmp(s->value, "true") != 0 && strcmp(s->value, "false") != 0)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is true or false, not '%.60s'", option, s->value);
        *on = strcmp(s->value, "true") == 0;
        return true;
    }
    const char **words = text_named(o, s->name);
    if (words) {
        *words = arena_format(&o->arena, "%s", s->value);
        return true;
    }
    return cp_options_set(&o->arena, &o->cp, option, s->value, diag);
}

static bool set_option(arena *scratch, void *context, hbltile_diag *diag)
{
    const setting *s = context;
    hbltile_options *o = s->options;
    const char *name = option_named(s->name);
    if (!name)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "there is no option '%.60s'", s->name);
    if (!store_value(scratch, s, diag))
        return false;

    const int at = place_among_given(o, name);
    const bool *on = switch_named(o, name);
    if (at == o->given_count)
        *ARENA_PUSH(&o->arena, o->given, o->given_count) = name;
    if (on && !*on)
        o->given[at] = o->given[--o->given_count];
    return true;
}

hbltile_status hbltile_options_set(hbltile_options *options, const char *name, const char *value, hbltile_diag *diag)
{
    return api_call(set_option, &(setting){.options = options, .name = name, .value = value}, diag);
}

static bool set_size(arena *scratch, void *context, hbltile_diag *diag)
{
    (void)scratch;
    const setting *s = context;
    hbltile_options *o = s->options;
    size_binding size = {.name = arena_format(&o->arena, "%s", s->name)};
    if (!quantity_size(s->value, &size, diag))
        return false;
    int at = 0;
    while (at < o->size_count && strcmp(o->sizes[at].name, size.name) != 0)
        at++;
    *(at < o->size_count ? &o->sizes[at] : ARENA_PUSH(&o->arena, o->sizes, o->size_count)) = size;
    return true;
}

hbltile_status hbltile_options_set_size(hbltile_options *options, const char *name, const char *value,
                                        hbltile_diag *diag)
{
    return api_call(set_size, &(setting){.options = options, .name = name, .value = value}, diag);
}

static bool set_shape(arena *scratch, void *context, hbltile_diag *diag)
{
    (void)scratch;
    const setting *s = context;
    hbltile_options *o = s->options;
    if (s->rank < 0 || s->rank > ARRAY_MAX_RANK)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "'%.60s' is given %d axes, but an array has 0 to %d", s->name,
                         s->rank, ARRAY_MAX_RANK);
    for (int axis = 0; axis < s->rank; axis++)
        if (s->shape[axis] < 0 || s->shape[axis] > NEST_MAX_MAGNITUDE)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "an extent of '%.60s' is not from 0 to 2^56", s->name);
    if (s->sparse && (s->rank == 0 || s->entries < 0))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "the sparse array '%.60s' needs an axis, and 0 or more entries", s->name);
    const shape_binding shape = {.name = arena_format(&o->arena, "%s", s->name),
                                 .rank = s->rank,
                                 .sparse = s->sparse,
                                 .entries = s->entries,
                                 .shape = ARENA_COPY(&o->arena, s->shape, s->rank)};
    int at = 0;
    while (at < o->shape_count && strcmp(o->shapes[at].name, shape.name) != 0)
        at++;
    *(at < o->shape_count ? &o->shapes[at] : ARENA_PUSH(&o->arena, o->shapes, o->shape_count)) = shape;
    return true;
}

hbltile_status hbltile_options_set_shape(hbltile_options *options, const char *name, int rank, const int64_t *shape,
                                         hbltile_diag *diag)
{
    return api_call(set_shape, &(setting){.options = options, .name = name, .rank = rank, .shape = shape}, diag);
}

hbltile_status hbltile_options_set_sparse_shape(hbltile_options *options, const char *name, int rank,
                                                const int64_t *shape, int64_t entries, hbltile_diag *diag)
{
    setting s = {.options = options, .name = name, .rank = rank, .shape = shape, .sparse = true, .entries = entries};
    return api_call(set_shape, &s, diag);
}

static bool set_type(arena *scratch, void *context, hbltile_diag *diag)
{
    const setting *s = context;
    shape_binding *input = s->options->shapes;
    int left = s->options->shape_count;
    for (; left && strcmp(input->name, s->name) != 0; left--)
        input++;
    if (!left)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "'%.60s' needs its shape before its type", s->name);

    /* "i32<=255", or for a number "number<=255" */
    const char *limit = strstr(s->value, "<=");
    const char *name = limit ? arena_format(scratch, "%.*s", (int)(limit - s->value), s->value) : s->value;
    const bool weak = input->rank == 0 && strcmp(name, "number") == 0;
    const double largest = limit ? number_read(limit + strlen("<=")).real : 0;
    if (!dtype_from_name(weak ? "f64" : name, &input->type) ||
        (limit && !(largest > 0 && (weak || dtype_is_integer(input->type)))))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "'%.60s' is not a type that '%.60s' can have", s->value,
                         s->name);
    input->typed = !limit || weak;
    input->weak = weak;
    input->largest = largest;
    return true;
}

hbltile_status hbltile_options_set_type(hbltile_options *options, const char *name, const char *type,
                                        hbltile_diag *diag)
{
    return api_call(set_type, &(setting){.options = options, .name = name, .value = type}, diag);
}
