#include "api/option_uses.h"

#include "api/call.h"
#include "api/options.h"
#include "base/text.h"
#include "report/analysis.h"

#include <string.h>

/* In the order of the bits below. The command's verbs come first. */
static const char *const use_names[] = {"bound",
                                        "tile",
                                        "sweep",
                                        "report",
                                        "polytope",
                                        "show",
                                        "run",
                                        "emit",
                                        "cp",
                                        "calibrate",
                                        "tucker",
                                        "kernel_compile",
                                        "cp_from_dense",
                                        "cp_from_sparse",
                                        "tucker_from_dense",
                                        "tucker_from_sparse"};

enum {
    BOUND = 1 << 0,
    TILE = 1 << 1,
    SWEEP = 1 << 2,
    REPORT = 1 << 3,
    POLYTOPE = 1 << 4,
    SHOW = 1 << 5,
    RUN = 1 << 6,
    EMIT = 1 << 7,
    CP_FILE = 1 << 8,
    CALIBRATE = 1 << 9,
    TUCKER_FILE = 1 << 10,
    KERNEL = 1 << 11,
    CP_DENSE = 1 << 12,
    CP_SPARSE = 1 << 13,
    TUCKER_DENSE = 1 << 14,
    TUCKER_SPARSE = 1 << 15,

    TRAFFIC = BOUND | TILE | SWEEP | REPORT,
    CODE = RUN | EMIT | KERNEL,
    PROGRAM = TRAFFIC | POLYTOPE | SHOW | CODE,
    CP = CP_FILE | CP_DENSE | CP_SPARSE,
    TUCKER = TUCKER_FILE | TUCKER_DENSE | TUCKER_SPARSE
};

enum { USE_COUNT = sizeof use_names / sizeof *use_names, VERB_COUNT = 11, MAX_NEEDS = 3 };

typedef struct {
    const char *name;
    int uses;
    int uses_with_needs; /* those in which it works only beside one of `needs` */
    const char *needs[MAX_NEEDS];
} option_use;

static const option_use options_known[] = {
    {"accumulator", .uses = TRAFFIC},
    {"after", .uses = SHOW},
    {"any-extents", .uses = PROGRAM},
    {"bandwidth", .uses = REPORT},
    {"c-file", .uses = PROGRAM},
    {"cache", .uses = TRAFFIC},
    {"check", .uses = RUN},
    {"compile", .uses = RUN | KERNEL},
    {"define", .uses_with_needs = PROGRAM, .needs = {"c-file"}},
    {"describe", .uses = TRAFFIC | POLYTOPE | CP | TUCKER},
    {"device", .uses = TRAFFIC | SHOW | CODE},
    {"dot", .uses = SHOW},
    {"double-buffer", .uses = TILE | SWEEP | REPORT},
    {"dtype", .uses = (PROGRAM & ~POLYTOPE) | CP_DENSE | TUCKER_DENSE | CP_SPARSE | TUCKER_SPARSE},
    {"explain", .uses = BOUND | TILE | CP},
    {"winograd", .uses = SHOW | CODE, .uses_with_needs = TRAFFIC, .needs = {"optimized"}},
    {"fast-math", .uses = SHOW | CODE, .uses_with_needs = TRAFFIC, .needs = {"optimized"}},
    {"function", .uses_with_needs = PROGRAM, .needs = {"c-file"}},
    {"gpu", .uses = TRAFFIC | SHOW, .uses_with_needs = CODE, .needs = {"device"}},
    {"grid", .uses = BOUND | TILE, .uses_with_needs = RUN, .needs = {"mpi"}},
    {"include", .uses_with_needs = PROGRAM, .needs = {"c-file"}},
    {"index-base", .uses = BOUND | TILE | SHOW | RUN | CP_FILE | TUCKER_FILE},
    {"init", .uses = CP | TUCKER},
    {"keep", .uses = PROGRAM},
    {"later", .uses_with_needs = KERNEL, .needs = {"stage"}},
    {"line-bytes", .uses_with_needs = TILE, .needs = {"simulate"}},
    {"loss", .uses = CP},
    {"mask", .uses = CP},
    {"memory", .uses = SHOW | CODE | CP, .uses_with_needs = TRAFFIC, .needs = {"optimized", "ranks", "grid"}},
    {"mpi", .uses = RUN | CP_FILE | TUCKER_FILE | CALIBRATE},
    {"multiple-of", .uses = TILE | SWEEP | REPORT},
    {"name", .uses = EMIT},
    {"no-optimize", .uses = SHOW | CODE, .uses_with_needs = TRAFFIC, .needs = {"optimized"}},
    {"nonnegative", .uses = CP},
    {"of", .uses_with_needs = PROGRAM, .needs = {"wrt"}},
    {"only-kept", .uses_with_needs = PROGRAM, .needs = {"keep"}},
    {"optimized", .uses = TRAFFIC},
    {"order", .uses = TILE | REPORT | CODE},
    {"out", .uses = CP | TUCKER},
    {"peak", .uses = REPORT},
    {"rank", .uses = CP},
    {"ranks", .uses = BOUND | TILE | SHOW | TUCKER},
    {"repeat", .uses = SHOW | CODE},
    {"ridge", .uses = CP},
    {"seed", .uses = CP | TUCKER},
    {"simulate", .uses = TILE},
    {"snapshots", .uses = SHOW | CODE},
    {"stage", .uses_with_needs = KERNEL, .needs = {"later"}},
    {"sweep", .uses = REPORT},
    {"sweeps", .uses = CP | TUCKER},
    {"threads", .uses = REPORT | SHOW | CODE | CP | TUCKER | CALIBRATE, .uses_with_needs = TRAFFIC,
     .needs = {"optimized"}},
    {"tile", .uses = TILE | REPORT | CODE},
    {"tol", .uses = CP | TUCKER},
    {"trust-symmetry", .uses = CODE},
    {"tune", .uses = RUN | CALIBRATE},
    {"ways", .uses_with_needs = TILE, .needs = {"simulate"}},
    {"weights", .uses = POLYTOPE},
    {"wrt", .uses_with_needs = PROGRAM, .needs = {"of"}},
};

enum { OPTION_COUNT = sizeof options_known / sizeof *options_known };

const char *hbltile_option_name(int number)
{
    return number >= 0 && number < OPTION_COUNT ? options_known[number].name : NULL;
}

static const option_use *find(const char *name)
{
    for (int k = 0; k < OPTION_COUNT; k++)
        if (strcmp(options_known[k].name, name) == 0)
            return &options_known[k];
    return NULL;
}

const char *option_named(const char *name)
{
    const option_use *option = find(name);
    return option ? option->name : NULL;
}

static bool refuse_unread(arena *a, const option_use *option, hbltile_diag *diag)
{
    text readers = {.arena = a};
    for (int verb = 0; verb < VERB_COUNT; verb++)
        if ((option->uses | option->uses_with_needs) >> verb & 1)
            text_add(&readers, "%s%s", readers.length ? ", " : "", use_names[verb]);
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                     "the option '%s' would do nothing here; the commands that take it are: %s", option->name,
                     text_string(&readers));
}

static bool check_needs(arena *a, const hbltile_options *o, const option_use *option, int use, hbltile_diag *diag)
{
    text wanted = {.arena = a};
    for (int k = 0; k < MAX_NEEDS && option->needs[k]; k++) {
        const option_use *needed = find(option->needs[k]);
        const bool implied = use == TILE && strcmp(needed->name, "optimized") == 0 && !options_has(o, "c-file") &&
                             analysis_tile_shows_kernels(&o->settings);
        if (options_has(o, needed->name) || implied)
            return true;
        if (strcmp(needed->name, "c-file") == 0) /* users do not set that themselves */
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the option '%s' is for a .c file", option->name);
        if ((needed->uses | needed->uses_with_needs) & use)
            text_add(&wanted, "%s--%s", wanted.length ? " or " : "", needed->name);
    }
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "--%s does nothing without %s", option->name,
                     text_string(&wanted));
}

bool options_check_device(const hbltile_options *o, hbltile_diag *diag)
{
    static const char *const for_processors[] = {"tile", "order", "tune", "mpi"};
    const settings *s = &o->settings;
    if (!s->device)
        return !options_has(o, "gpu") ||
               DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "--gpu does nothing here without --device cuda or opencl");

    const char *name = device_kind_name(s->device);
    for (size_t k = 0; k < sizeof for_processors / sizeof *for_processors; k++)
        if (options_has(o, for_processors[k]))
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "--%s does not go with --device %s", for_processors[k],
                             name);
    if (s->compile == COMPILE_NEVER)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "--device %s compiles all its kernels, so compile is not never", name);
    return !o->c.path ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                     "a C file does not go with --device %s; `show` gives its loops as a program that does", name);
}

typedef struct {
    const hbltile_options *options;
    const char *use;
} checking;

static bool check(arena *scratch, void *context, hbltile_diag *diag)
{
    const checking *job = context;
    int use = 0;
    for (int k = 0; k < USE_COUNT; k++)
        use |= (strcmp(use_names[k], job->use) == 0) << k;
    if (strcmp(job->use, "survey") == 0) /* it is made of these two */
        use = BOUND | RUN;
    if (!use)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "'%.60s' is not a verb or another use of options", job->use);

    for (int k = 0; k < job->options->given_count; k++) {
        const option_use *option = find(job->options->given[k]);
        if (option->uses & use)
            continue;
        if (!(option->uses_with_needs & use))
            return refuse_unread(scratch, option, diag);
        if (!check_needs(scratch, job->options, option, use, diag))
            return false;
    }
    const settings *o = &job->options->settings;
    if (o->gpu && !o->device && options_has(job->options, "device"))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "--gpu does not go with --device cpu");
    if (settings_gpu(o) && (o->ranks || o->grid))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "a device does not go with --ranks or --grid");
    if (use & CODE && !options_check_device(job->options, diag))
        return false;
    return use & TUCKER || job->options->cp.rank_count <= 1 ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "--ranks is one number here, that of the MPI ranks");
}

hbltile_status hbltile_options_check(const hbltile_options *options, const char *use, hbltile_diag *diag)
{
    return api_call(check, &(checking){options_or_defaults(options), use}, diag);
}
