/* CUDA's driver interface, in the primary context that its runtime, PyTorch and CuPy use too; and NVRTC. */
#include "exec/device/driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From cuda.h. */
enum { CUDA_ERROR_OUT_OF_MEMORY = 2, CUDA_ERROR_NO_DEVICE = 100 };
enum {
    MAX_THREADS_PER_BLOCK = 1,
    CLOCK_RATE = 13,
    MULTIPROCESSOR_COUNT = 16,
    MEMORY_CLOCK_RATE = 36,
    GLOBAL_MEMORY_BUS_WIDTH = 37,
    L2_CACHE_SIZE = 38,
    MAX_THREADS_PER_MULTIPROCESSOR = 39,
    COMPUTE_CAPABILITY_MAJOR = 75,
    COMPUTE_CAPABILITY_MINOR = 76,
    MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81,
    MAX_REGISTERS_PER_MULTIPROCESSOR = 82,
    SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO = 87,
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97
};
enum { FUNCTION_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8 };
enum { POINTER_MEMORY_TYPE = 2, POINTER_DEVICE_ORDINAL = 9, MEMORYTYPE_DEVICE = 2, EVENT_DISABLE_TIMING = 2 };

enum { MAX_PARAMETERS = 4096 / sizeof(void *), MAX_ARCHITECTURES = 256 };

/* Each is a member, the symbol that cuda.h gives its name, and the parameters. Device pointers have 64 bits. */
#define DRIVER_FUNCTIONS(F)                                                                                            \
    F(init, "cuInit", unsigned flags)                                                                                  \
    F(version, "cuDriverGetVersion", int *version)                                                                     \
    F(error_name, "cuGetErrorName", int code, const char **name)                                                       \
    F(device_count, "cuDeviceGetCount", int *count)                                                                    \
    F(device, "cuDeviceGet", int *handle, int ordinal)                                                                 \
    F(device_name, "cuDeviceGetName", char *name, int room, int handle)                                                \
    F(attribute, "cuDeviceGetAttribute", int *figure, int attribute, int handle)                                       \
    F(total_memory, "cuDeviceTotalMem_v2", size_t *bytes, int handle)                                                  \
    F(retain_context, "cuDevicePrimaryCtxRetain", void **context, int handle)                                          \
    F(push_context, "cuCtxPushCurrent_v2", void *context)                                                              \
    F(pop_context, "cuCtxPopCurrent_v2", void **context)                                                               \
    F(load_module, "cuModuleLoadData", void **module, const void *image)                                               \
    F(unload_module, "cuModuleUnload", void *module)                                                                   \
    F(function, "cuModuleGetFunction", void **function, void *module, const char *name)                                \
    F(set_attribute, "cuFuncSetAttribute", void *function, int attribute, int figure)                                  \
    F(allocate, "cuMemAlloc_v2", void **address, size_t bytes)                                                         \
    F(release, "cuMemFree_v2", void *address)                                                                          \
    F(upload, "cuMemcpyHtoDAsync_v2", void *to, const void *from, size_t bytes, void *stream)                          \
    F(download, "cuMemcpyDtoHAsync_v2", void *to, const void *from, size_t bytes, void *stream)                        \
    F(copy, "cuMemcpyDtoDAsync_v2", void *to, const void *from, size_t bytes, void *stream)                            \
    F(pointer_attributes, "cuPointerGetAttributes", unsigned count, int *attributes, void **answers, const void *at)   \
    F(launch, "cuLaunchKernel", void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,               \
      unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream,                 \
      void **parameters, void **extra)                                                                                 \
    F(synchronize, "cuStreamSynchronize", void *stream)                                                                \
    F(capture_status, "cuStreamIsCapturing", void *stream, int *status)                                                \
    F(wait_for_event, "cuStreamWaitEvent", void *stream, void *event, unsigned flags)                                  \
    F(create_event, "cuEventCreate", void **event, unsigned flags)                                                     \
    F(record_event, "cuEventRecord", void *event, void *stream)                                                        \
    F(synchronize_event, "cuEventSynchronize", void *event)                                                            \
    F(destroy_event, "cuEventDestroy_v2", void *event)

#define COMPILER_FUNCTIONS(F)                                                                                          \
    F(version, "nvrtcVersion", int *major, int *minor)                                                                 \
    F(architecture_count, "nvrtcGetNumSupportedArchs", int *count)                                                     \
    F(architectures, "nvrtcGetSupportedArchs", int *list)                                                              \
    F(create, "nvrtcCreateProgram", void **program, const char *source, const char *name, int header_count,            \
      const char *const *headers, const char *const *header_names)                                                     \
    F(compile, "nvrtcCompileProgram", void *program, int option_count, const char *const *options)                     \
    F(log_size, "nvrtcGetProgramLogSize", void *program, size_t *size)                                                 \
    F(log, "nvrtcGetProgramLog", void *program, char *log)                                                             \
    F(cubin_size, "nvrtcGetCUBINSize", void *program, size_t *size)                                                    \
    F(cubin, "nvrtcGetCUBIN", void *program, char *cubin)                                                              \
    F(ptx_size, "nvrtcGetPTXSize", void *program, size_t *size)                                                        \
    F(ptx, "nvrtcGetPTX", void *program, char *ptx)                                                                    \
    F(destroy, "nvrtcDestroyProgram", void **program)

#define DECLARE(member, symbol, ...) int (*member)(__VA_ARGS__); // NOLINT(*-macro-parentheses): a name
static struct {
    bool is_loaded;
    DRIVER_FUNCTIONS(DECLARE)
} cu;
static struct {
    bool is_loaded;
    COMPILER_FUNCTIONS(DECLARE)
} nvrtc;

static bool load_driver(hbltile_diag *diag)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "--device cuda needs NVIDIA's driver: %s", dlerror());
    const char *missing = NULL;
#define FIND_IN_DRIVER(member, symbol, ...) driver_find(library, symbol, (void *)&cu.member, &missing);
    DRIVER_FUNCTIONS(FIND_IN_DRIVER)
    cu.is_loaded = !missing;
    return !missing || DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "NVIDIA's driver is too old: it lacks %s", missing);
}

/* The latest architecture that NVRTC compiles for and this one can run, or 0. */
static int nearest_target(int architecture)
{
    int count = 0, known[MAX_ARCHITECTURES], best = 0;
    if (nvrtc.architecture_count(&count) || count > MAX_ARCHITECTURES || nvrtc.architectures(known))
        count = 0;
    for (int k = 0; k < count; k++)
        best = known[k] <= architecture && known[k] > best ? known[k] : best;
    return best;
}

/* NVRTC opens this part of itself by its bare name. Off the loader's path, that finds only one that is loaded. */
static void load_builtins(void *library)
{
    char folder[PATH_MAX], path[2 * PATH_MAX];
    int major = 0, minor = 0;
    if (nvrtc.version(&major, &minor) || dlinfo(library, RTLD_DI_ORIGIN, folder))
        return;
    snprintf(path, sizeof path, "%s/libnvrtc-builtins.so.%d.%d", folder, major, minor);
    (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static bool take_compiler(void *library, int architecture)
{
    const char *missing = NULL;
#define FIND_IN_COMPILER(member, symbol, ...) driver_find(library, symbol, (void *)&nvrtc.member, &missing);
    COMPILER_FUNCTIONS(FIND_IN_COMPILER)
    nvrtc.is_loaded = !missing && nearest_target(architecture);
    if (nvrtc.is_loaded)
        load_builtins(library);
    return nvrtc.is_loaded;
}

/* First one that the process has, as from pip's package, then one on the loader's path, then the toolkit's. A driver
 * runs no code of a later major version than its own, and a late NVRTC drops early architectures. */
static bool load_compiler(const device *d, int architecture, hbltile_diag *diag)
{
    const char *home = secure_getenv("CUDA_HOME");
    char toolkit[PATH_MAX], path[2 * PATH_MAX];
    snprintf(toolkit, sizeof toolkit, "%s/lib64/", home && *home ? home : "/usr/local/cuda");
    int version = 0;
    cu.version(&version);
    for (int place = 0; place < 3; place++)
        for (int major = version / 1000; major >= 11; major--) {
            snprintf(path, sizeof path, "%slibnvrtc.so.%d%s", place < 2 ? "" : toolkit, major, major == 11 ? ".2" : "");
            void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | (place ? 0 : RTLD_NOLOAD));
            if (library && take_compiler(library, architecture))
                return true;
        }
    return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE,
                     "--device cuda needs NVRTC (libnvrtc.so), of CUDA 11.2 to this driver's %d, that compiles for %s "
                     "(sm_%d); install such a toolkit, and set CUDA_HOME unless it is in /usr/local/cuda",
                     version / 1000, d->description.name, architecture);
}

/* Leaves the figure as it is if the driver does not tell. */
static void ask(int64_t *figure, int handle, int attribute, int64_t unit)
{
    int answer = 0;
    if (cu.attribute(&answer, attribute, handle) == 0 && answer > 0)
        *figure = answer * unit;
}

/* Gives the architecture's number, such as 90. */
static int describe(gpu *g, int handle)
{
    size_t memory;
    if (cu.total_memory(&memory, handle) == 0)
        g->memory_bytes = (int64_t)memory;
    cu.device_name(g->name, sizeof g->name, handle);
    ask(&g->cores, handle, MULTIPROCESSOR_COUNT, 1);
    ask(&g->core_threads, handle, MAX_THREADS_PER_MULTIPROCESSOR, 1);
    ask(&g->register_bytes, handle, MAX_REGISTERS_PER_MULTIPROCESSOR, sizeof(uint32_t));
    ask(&g->l1_bytes, handle, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 1);
    ask(&g->block_threads, handle, MAX_THREADS_PER_BLOCK, 1);
    ask(&g->shared_bytes, handle, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 1);
    ask(&g->l2_bytes, handle, L2_CACHE_SIZE, 1);
    ask(&g->hertz, handle, CLOCK_RATE, 1000);

    int64_t major = 0, minor = 0, ratio = 2, memory_hertz = 0, bus_bits = 0;
    ask(&major, handle, COMPUTE_CAPABILITY_MAJOR, 1);
    ask(&minor, handle, COMPUTE_CAPABILITY_MINOR, 1);
    ask(&ratio, handle, SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 1);
    ask(&memory_hertz, handle, MEMORY_CLOCK_RATE, 1000);
    ask(&bus_bits, handle, GLOBAL_MEMORY_BUS_WIDTH, 1);
    const int architecture = (int)(10 * major + minor);
    g->f32_lanes = architecture == 60 || major == 7 || architecture == 80 ? 64 : 128;
    g->f64_lanes = g->f32_lanes > ratio ? g->f32_lanes / ratio : 1;
    g->async_copies = major >= 8;
    if (memory_hertz && bus_bits) /* two transfers a cycle */
        g->bytes_per_second = 2 * memory_hertz * (bus_bits / CHAR_BIT);
    return architecture;
}

/* For a device that is newer than NVRTC, the driver compiles the PTX of an earlier one. */
static bool choose_target(device *d, int architecture, hbltile_diag *diag)
{
    const int best = nearest_target(architecture);
    int major = 0, minor = 0;
    nvrtc.version(&major, &minor);
    if (!best)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "NVRTC %d.%d, which another device uses, does not compile for %s (sm_%d); open this one first",
                         major, minor, d->description.name, architecture);

    snprintf(d->options, sizeof d->options, "--gpu-architecture=%s_%d", best == architecture ? "sm" : "compute", best);
    snprintf(d->identity, sizeof d->identity, "NVRTC %d.%d %s", major, minor, d->options);
    return true;
}

static bool open_device(device *d, hbltile_diag *diag)
{
    if (!cu.is_loaded && !load_driver(diag))
        return false;
    int count = 0, handle = 0, code = cu.init(0);
    if (!code)
        code = cu.device_count(&count);
    if (code && code != CUDA_ERROR_NO_DEVICE)
        return driver_fail(d, code, "start", diag);
    if (d->number >= count)
        return driver_refuse_number(d, count, diag);

    code = cu.device(&handle, d->number);
    if (code)
        return driver_fail(d, code, "open the device", diag);
    const int architecture = describe(&d->description, handle);
    d->largest_buffer = d->description.memory_bytes;
    if ((!nvrtc.is_loaded && !load_compiler(d, architecture, diag)) || !choose_target(d, architecture, diag))
        return false;
    code = cu.retain_context(&d->context, handle);
    return !code || driver_fail(d, code, "open the device", diag);
}

static const char *error_name(int code)
{
    const char *name = NULL;
    return cu.error_name(code, &name) ? NULL : name;
}

static bool lacks_memory(int code)
{
    return code == CUDA_ERROR_OUT_OF_MEMORY;
}

/* One of a program's products, which the caller frees. */
static int fetch(void *program, int (*size_of)(void *, size_t *), int (*get)(void *, char *), cached_binary *product)
{
    enum { NVRTC_ERROR_OUT_OF_MEMORY = 1 };
    const int code = size_of(program, &product->size);
    product->bytes = code ? NULL : calloc(product->size + 1, 1);
    return code ? code : product->bytes ? get(program, product->bytes) : NVRTC_ERROR_OUT_OF_MEMORY;
}

static bool compile(const device *d, const char *source, cached_binary *binary, hbltile_diag *diag)
{
    void *program = NULL;
    int code = nvrtc.create(&program, source, "hbltile.cu", 0, NULL, NULL);
    if (code)
        return driver_refuse_source(d, code, NULL, diag);

    code = nvrtc.compile(program, 1, (const char *const[]){d->options});
    if (!code)
        code = strstr(d->options, "=sm_") ? fetch(program, nvrtc.cubin_size, nvrtc.cubin, binary)
                                          : fetch(program, nvrtc.ptx_size, nvrtc.ptx, binary);
    if (code) {
        cached_binary log = {0};
        fetch(program, nvrtc.log_size, nvrtc.log, &log);
        driver_refuse_source(d, code, log.bytes, diag);
        free(log.bytes);
    }
    nvrtc.destroy(&program);
    return !code;
}

/* The calling thread gets its own context back after each call. */
static int leave(int code)
{
    void *context;
    cu.pop_context(&context);
    return code;
}

#define IN_CONTEXT(d, call)                                                                                            \
    __extension__({                                                                                                    \
        const int pushed = cu.push_context((d)->context);                                                              \
        pushed ? pushed : leave(call);                                                                                 \
    })

static int load(const device *d, cached_binary binary, void **module)
{
    return IN_CONTEXT(d, cu.load_module(module, binary.bytes));
}

static void unload(const device *d, void *module)
{
    (void)IN_CONTEXT(d, cu.unload_module(module));
}

static int find_kernel(const device *d, void *module, const char *name, int shared_bytes, void **kernel)
{
    const int code = IN_CONTEXT(d, cu.function(kernel, module, name));
    if (code || shared_bytes <= GPU_USUAL_SHARED)
        return code;
    return IN_CONTEXT(d, cu.set_attribute(*kernel, FUNCTION_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes));
}

static int allocate(const device *d, int64_t bytes, void **address)
{
    return IN_CONTEXT(d, cu.allocate(address, (size_t)bytes));
}

static void release(const device *d, void *address)
{
    (void)IN_CONTEXT(d, cu.release(address));
}

static int copy(const device *d, void *stream, copy_direction direction, void *to, const void *from, int64_t bytes)
{
    int (*const move)(void *, const void *, size_t, void *) = direction == COPY_TO_DEVICE ? cu.upload
                                                              : direction == COPY_TO_HOST ? cu.download
                                                                                          : cu.copy;
    return IN_CONTEXT(d, move(to, from, (size_t)bytes, stream));
}

static int launch(const device *d, void *stream, void *kernel, const kernel_call *call)
{
    void *parameters[MAX_PARAMETERS];
    for (int k = 0; k < call->array_count; k++)
        parameters[k] = (void *)&call->arrays[k];
    for (int k = 0; k < call->number_count; k++)
        parameters[call->array_count + k] = (void *)&call->numbers[k];
    return IN_CONTEXT(d, cu.launch(kernel, (unsigned)call->blocks, 1, 1, (unsigned)call->threads, 1, 1,
                                   (unsigned)call->shared_bytes, stream, parameters, NULL));
}

static int finish(const device *d, void *stream)
{
    return IN_CONTEXT(d, cu.synchronize(stream));
}

/* An address that CUDA does not know is no error to this function: it has no type. */
static int locate(const device *d, const void *address)
{
    unsigned type = 0;
    int ordinal = 0, attributes[] = {POINTER_MEMORY_TYPE, POINTER_DEVICE_ORDINAL};
    void *answers[] = {&type, &ordinal};
    const int code = IN_CONTEXT(d, cu.pointer_attributes(2, attributes, answers, address));
    return !code && type == MEMORYTYPE_DEVICE ? ordinal : ON_THE_HOST;
}

static int is_capturing(const device *d, void *stream, int *answer)
{
    return IN_CONTEXT(d, cu.capture_status(stream, answer));
}

static int mark(const device *d, void *stream, void **event)
{
    const int code = *event ? 0 : IN_CONTEXT(d, cu.create_event(event, EVENT_DISABLE_TIMING));
    return code ? code : IN_CONTEXT(d, cu.record_event(*event, stream));
}

static int follow(const device *d, void *stream, void *event)
{
    return IN_CONTEXT(d, cu.wait_for_event(stream, event, 0));
}

static void retire(const device *d, void *event)
{
    (void)IN_CONTEXT(d, cu.synchronize_event(event));
    (void)IN_CONTEXT(d, cu.destroy_event(event));
}

const driver cuda_driver = {.name = "CUDA",
                            .open = open_device,
                            .error_name = error_name,
                            .lacks_memory = lacks_memory,
                            .compile = compile,
                            .load = load,
                            .unload = unload,
                            .find_kernel = find_kernel,
                            .allocate = allocate,
                            .release = release,
                            .copy = copy,
                            .launch = launch,
                            .finish = finish,
                            .locate = locate,
                            .is_capturing = is_capturing,
                            .mark = mark,
                            .follow = follow,
                            .retire = retire};
