/* An entry is a shared object, named by the SHA-256 of all that went into it and sealed by a trailing SHA-256 of that
 * key and its own bytes. The seal is checked before loading, because the loader crashes on a truncated file. Entries
 * arrive by rename, so racing processes need no lock: at worst both compile. */
#include "exec/compiler/kernel_cache.h"

#include "base/integer.h"
#include "exec/compiler/cache_folder.h"
#include "exec/compiler/compiler.h"
#include "machine/threads.h"

#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <nettle/version.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define EXPORTED_NAME "hbl_exported"

typedef struct {
    cached_kernel *kernel;
    char key[BASE16_ENCODE_LENGTH(SHA256_DIGEST_SIZE) + 1];
    const char *stored;                /* its path in the cache; NULL without one */
    const char *source, *object, *log; /* paths, while it is built */
} entry;

typedef struct {
    arena *arena;
    compiler compiler;
    const char *ending; /* follows each source, and exports its function */
    const char *folder; /* NULL if the cache is passed over */
    int missing_count;
    entry **missing;
} loader;

static void hash_string(struct sha256_ctx *hash, const char *string)
{
    sha256_update(hash, strlen(string) + 1, (const uint8_t *)string);
}

static void finish_hash(struct sha256_ctx *hash, uint8_t digest[SHA256_DIGEST_SIZE])
{
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(hash, digest);
#else
    sha256_digest(hash, SHA256_DIGEST_SIZE, digest);
#endif
}

static void make_key(entry *e, const char *identity, const char *source, const char *ending)
{
    struct sha256_ctx hash;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&hash);
    hash_string(&hash, identity);
    hash_string(&hash, source);
    hash_string(&hash, ending);
    finish_hash(&hash, digest);
    base16_encode_update(e->key, sizeof digest, digest);
}

/* The seal of all of a file but its last `spared` bytes, at which the stream is left. */
static bool compute_seal(const entry *e, FILE *stream, int64_t spared, uint8_t seal[SHA256_DIGEST_SIZE])
{
    struct stat status;
    if (fstat(fileno(stream), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size <= spared)
        return false;
    struct sha256_ctx hash;
    sha256_init(&hash);
    hash_string(&hash, e->key);
    uint8_t chunk[16384];
    for (int64_t left = status.st_size - spared; left > 0; left -= (int64_t)sizeof chunk) {
        size_t bytes = (size_t)min64(left, sizeof chunk);
        if (fread(chunk, 1, bytes, stream) != bytes)
            return false;
        sha256_update(&hash, bytes, chunk);
    }
    finish_hash(&hash, seal);
    return true;
}

static bool has_seal(const entry *e, FILE *stream)
{
    uint8_t wanted[SHA256_DIGEST_SIZE], found[SHA256_DIGEST_SIZE];
    return compute_seal(e, stream, sizeof found, wanted) && fread(found, sizeof found, 1, stream) == 1 &&
           memcmp(wanted, found, sizeof found) == 0;
}

static bool is_sealed(const entry *e)
{
    FILE *stream = fopen(e->stored, "rbe");
    if (!stream)
        return false;
    const bool sealed = has_seal(e, stream);
    fclose(stream);
    return sealed;
}

static bool add_seal(const entry *e)
{
    FILE *stream = fopen(e->object, "r+be");
    if (!stream)
        return false;
    uint8_t seal[SHA256_DIGEST_SIZE];
    bool sealed = fchmod(fileno(stream), 0700) == 0 && compute_seal(e, stream, 0, seal) &&
                  fseek(stream, 0, SEEK_END) == 0 && fwrite(seal, sizeof seal, 1, stream) == 1;
    return fclose(stream) == 0 && sealed;
}

static bool load(cached_kernel *kernel, const char *path, hbltile_diag *diag)
{
    /* If CC holds -ffast-math, the object turns on flush-to-zero as it loads. */
    fenv_t hosts;
    fegetenv(&hosts);
    kernel->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    fesetenv(&hosts);
    kernel_function *const *exported = kernel->library ? dlsym(kernel->library, EXPORTED_NAME) : NULL;
    if (!exported) {
        diag_set(diag, HBLTILE_SYSTEM, NOWHERE, "cannot load a compiled kernel: %s", dlerror());
        kernel_cache_unload(1, kernel);
        return false;
    }
    kernel->function = *exported;
    return true;
}

static bool compile(const loader *l, const entry *e, hbltile_diag *diag)
{
    FILE *stream = fopen(e->source, "we");
    bool written = stream && fprintf(stream, "%s%s", e->kernel->source, l->ending) >= 0;
    if ((stream && fclose(stream) != 0) || !written)
        return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "cannot write %s: %s", e->source, strerror(errno));
    compiler own = l->compiler;
    if (e->kernel->is_users)
        compiler_as_user(&own);
    return compiler_run(&own, e->source, e->object, e->log, diag);
}

/* An object is stored only once it has loaded. If it cannot be stored, the next run compiles it again. */
static bool build(const loader *l, const entry *e, hbltile_diag *diag)
{
    if (!compile(l, e, diag))
        return false;
    bool sealed = e->stored && add_seal(e);
    if (!load(e->kernel, e->object, diag))
        return false;
    if (sealed)
        rename(e->object, e->stored);
    return true;
}

static bool build_all(const loader *l, int jobs, hbltile_diag *diag)
{
    int failures = 0;
#pragma omp parallel for schedule(dynamic) num_threads(jobs) if (jobs > 1)
    for (int m = 0; m < l->missing_count; m++) {
        hbltile_diag own;
        int earlier;
#pragma omp atomic read
        earlier = failures;
        if (earlier || l->missing[m]->kernel->function || build(l, l->missing[m], &own))
            continue;
#pragma omp atomic capture
        earlier = failures++;
        if (!earlier && diag)
            *diag = own;
    }
    return failures == 0;
}

/* In the cache, or without one among the temporary files. */
static bool build_in_scratch(loader *l, int cores, hbltile_diag *diag)
{
    const char *scratch = cache_scratch_make(l->arena, l->folder, diag);
    if (!scratch)
        return false;
    compiler_work_in(l->arena, &l->compiler, scratch);
    for (int m = 0; m < l->missing_count; m++) {
        entry *e = l->missing[m];
        e->stored = l->folder ? e->stored : NULL;
        e->source = arena_format(l->arena, "%s/%d.c", scratch, m);
        e->log = arena_format(l->arena, "%s/%d.log", scratch, m);
        e->object = arena_format(l->arena, "%s/%s.so", scratch, e->key); /* the loader knows objects by their paths */
    }
    bool built = build_all(l, (int)max64(min64(cores, l->missing_count), 1), diag);
    cache_scratch_remove(scratch);
    if (l->folder)
        cache_folder_trim(l->folder, CACHE_MAX_ENTRIES);
    return built;
}

/* A cache may be read-only, full or mounted noexec, and only another try tells that from a failing compiler. */
static bool build_missing(loader *l, int cores, hbltile_diag *cache_trouble, hbltile_diag *diag)
{
    if (l->folder && build_in_scratch(l, cores, cache_trouble))
        return true;
    l->folder = NULL;
    return build_in_scratch(l, cores, diag);
}

bool kernel_cache_load(arena *a, const machine *m, int count, cached_kernel *kernels, const char *name,
                       const char **notice, hbltile_diag *diag)
{
    loader l = {.arena = a};
    if (!compiler_find(a, m, &l.compiler, diag))
        return false;
    l.ending = arena_format(a,
                            "__attribute__((visibility(\"default\")))\n"
                            "void (*const " EXPORTED_NAME ")(void) = (void (*)(void))%s;\n",
                            name);
    hbltile_diag cache_trouble;
    l.folder = cache_folder_open(a, CACHE_KERNELS, &cache_trouble);
    entry *entries = ARENA_NEW(a, entry, count);
    for (entry *e = entries; e < entries + count; e++) {
        e->kernel = &kernels[e - entries];
        e->kernel->function = NULL;
        make_key(e, l.compiler.identity, e->kernel->source, l.ending);
        e->stored = l.folder ? arena_format(a, "%s/%s.so", l.folder, e->key) : NULL;
        if (!(e->stored && is_sealed(e) && load(e->kernel, e->stored, NULL)))
            *ARENA_PUSH(a, l.missing, l.missing_count) = e;
    }
    const int cores = (int)min64(m->cores, threads_now(threads_rule(0, m->cores)));
    if (l.missing_count && !build_missing(&l, cores, &cache_trouble, diag)) {
        kernel_cache_unload(count, kernels);
        return false;
    }
    if (!l.folder)
        *notice = kernel_cache_notice(a, &cache_trouble);
    return true;
}

/* Closing is safe because this library holds the OpenMP runtime open, whose idle threads run no kernel's code. */
void kernel_cache_unload(int count, cached_kernel *kernels)
{
    for (int k = 0; k < count; k++) {
        if (kernels[k].library)
            dlclose(kernels[k].library);
        kernels[k].library = NULL;
        kernels[k].function = NULL;
    }
}

const char *kernel_cache_notice(arena *a, const hbltile_diag *trouble)
{
    return arena_format(a, "%s, so kernels are compiled anew each time (set HBLTILE_CACHE to a private folder)",
                        trouble->message);
}

static entry binary_entry(arena *a, const char *folder, const char *identity, const char *source)
{
    entry e = {0};
    make_key(&e, identity, source, "");
    e.stored = arena_format(a, "%s/%s.bin", folder, e.key);
    return e;
}

cached_binary kernel_cache_find(arena *a, const char *folder, const char *identity, const char *source)
{
    const entry e = binary_entry(a, folder, identity, source);
    struct stat status;
    if (stat(e.stored, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size <= SHA256_DIGEST_SIZE)
        return (cached_binary){0};

    const size_t size = (size_t)status.st_size - SHA256_DIGEST_SIZE;
    char *bytes = ARENA_NEW(a, char, size + 1);
    FILE *stream = fopen(e.stored, "rbe");
    if (!stream)
        return (cached_binary){0};
    const bool is_whole = has_seal(&e, stream) && ftell(stream) == status.st_size && fseek(stream, 0, SEEK_SET) == 0 &&
                          fread(bytes, 1, size, stream) == size;
    fclose(stream);
    return (cached_binary){is_whole ? bytes : NULL, size};
}

bool kernel_cache_keep(arena *a, const char *folder, const char *identity, const char *source, cached_binary binary,
                       hbltile_diag *diag)
{
    entry e = binary_entry(a, folder, identity, source);
    const char *scratch = cache_scratch_make(a, folder, diag);
    if (!scratch)
        return false;
    e.object = arena_format(a, "%s/%s.bin", scratch, e.key);
    FILE *stream = fopen(e.object, "wbe");
    const bool written = stream && fwrite(binary.bytes, 1, binary.size, stream) == binary.size;
    const bool kept = stream && fclose(stream) == 0 && written && add_seal(&e) && rename(e.object, e.stored) == 0;
    if (!kept)
        diag_set(diag, HBLTILE_SYSTEM, NOWHERE, "cannot write in %s: %s", folder, strerror(errno));
    cache_scratch_remove(scratch);
    return kept;
}
