/* Stands in for libcuda and libnvrtc where there is no GPU, and runs the kernels' text on OpenCL. It is built against
 * CUDA's own headers, which so decide each symbol, constant and signature.
 *
 * Its addresses fault if the host reads them. It is stricter than the driver: it wants the context to be current, and
 * copies to stay inside their buffers. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BUFFERS = 4096, OFFSET_BITS = 32, DEVICES = 2 };
#define FIRST_ADDRESS (UINT64_C(1) << 60)

/* The tests read and set these. */
struct {
    int64_t uploads, downloads, copies, launches, synchronizations, waits, compilations;
    int64_t buffers, modules, events; /* that are alive */
    int64_t stream;                   /* of the last launch */
    int64_t free_bytes, launch_error, is_capturing;
} mock = {.free_bytes = 1 << 28};

static struct {
    cl_mem memory;
    size_t bytes;
    int device;
} buffers[MAX_BUFFERS];
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static char contexts[DEVICES];
static _Thread_local CUcontext current;

#define NEEDS_CONTEXT                                                                                                  \
    if (!current)                                                                                                      \
    return CUDA_ERROR_INVALID_CONTEXT

static int setting(const char *name, int usual)
{
    const char *text = getenv(name);
    return text ? atoi(text) : usual;
}

static CUresult result_of(cl_int code)
{
    return code ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    cl_platform_id platform;
    if (flags || setting("MOCK_NO_DEVICE", 0))
        return CUDA_ERROR_NO_DEVICE;
    if (queue)
        return CUDA_SUCCESS;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return CUDA_ERROR_UNKNOWN;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = setting("MOCK_VERSION", CUDA_VERSION);
    return CUDA_SUCCESS;
}

/* The real NVRTC asks for the driver's cache. */
CUresult cuGetExportTable(const void **table, const CUuuid *id)
{
    (void)id;
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetErrorName(CUresult code, const char **name)
{
    *name = code == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_UNKNOWN";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *handle, int ordinal)
{
    *handle = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice handle)
{
    snprintf(name, (size_t)room, "Mock %d", handle);
    return CUDA_SUCCESS;
}

/* Of an A100. An attribute that is not among these is a wrong number in the library. */
CUresult cuDeviceGetAttribute(int *figure, CUdevice_attribute attribute, CUdevice handle)
{
    const int answers[][2] = {{CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
                              {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 163 << 10},
                              {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1410000},
                              {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 108},
                              {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1215000},
                              {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
                              {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 40 << 20},
                              {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
                              {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, setting("MOCK_MAJOR", 8)},
                              {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
                              {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 164 << 10},
                              {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
                              {CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 2}};
    for (size_t k = 0; handle < DEVICES && k < sizeof answers / sizeof *answers; k++)
        if (answers[k][0] == (int)attribute) {
            *figure = answers[k][1];
            return CUDA_SUCCESS;
        }
    abort();
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice handle)
{
    *bytes = (size_t)1 << 30;
    return handle < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *own, CUdevice handle)
{
    *own = (CUcontext)&contexts[handle];
    return CUDA_SUCCESS;
}

/* A second push means that one was never popped. */
CUresult cuCtxPushCurrent(CUcontext own)
{
    if (current)
        abort();
    current = own;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *own)
{
    NEEDS_CONTEXT;
    *own = current;
    current = NULL;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    NEEDS_CONTEXT;
    uint64_t k = 0;
    while (k < MAX_BUFFERS && buffers[k].memory)
        k++;
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    if (k == MAX_BUFFERS || (int64_t)bytes > mock.free_bytes)
        return CUDA_ERROR_OUT_OF_MEMORY;

    buffers[k].memory = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    buffers[k].bytes = bytes;
    buffers[k].device = (int)((char *)current - contexts);
    mock.free_bytes -= (int64_t)bytes;
    mock.buffers++;
    *address = FIRST_ADDRESS + (k << OFFSET_BITS);
    return CUDA_SUCCESS;
}

static uint64_t number_of(CUdeviceptr address)
{
    return (address - FIRST_ADDRESS) >> OFFSET_BITS;
}

static size_t offset_of(CUdeviceptr address)
{
    return (uint32_t)address;
}

/* NULL unless the bytes are inside one. */
static cl_mem buffer_of(CUdeviceptr address, size_t bytes)
{
    const uint64_t k = number_of(address);
    return k < MAX_BUFFERS && offset_of(address) + bytes <= buffers[k].bytes ? buffers[k].memory : NULL;
}

CUresult cuMemFree(CUdeviceptr address)
{
    NEEDS_CONTEXT;
    if (!buffer_of(address, 1) || offset_of(address))
        abort();
    clReleaseMemObject(buffer_of(address, 1));
    buffers[number_of(address)].memory = NULL;
    mock.free_bytes += (int64_t)buffers[number_of(address)].bytes;
    mock.buffers--;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers, CUdeviceptr address)
{
    const int is_known = buffer_of(address, 1) != NULL;
    for (unsigned k = 0; k < count; k++)
        if (attributes[k] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *(unsigned *)answers[k] = is_known ? CU_MEMORYTYPE_DEVICE : 0;
        else if (attributes[k] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
            *(int *)answers[k] = is_known ? buffers[number_of(address)].device : CU_DEVICE_INVALID;
        else
            abort();
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    NEEDS_CONTEXT;
    (void)stream;
    mock.uploads++;
    return result_of(
        clEnqueueWriteBuffer(queue, buffer_of(to, bytes), CL_TRUE, offset_of(to), bytes, from, 0, NULL, NULL));
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    NEEDS_CONTEXT;
    (void)stream;
    mock.downloads++;
    return result_of(
        clEnqueueReadBuffer(queue, buffer_of(from, bytes), CL_TRUE, offset_of(from), bytes, to, 0, NULL, NULL));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    NEEDS_CONTEXT;
    (void)stream;
    mock.copies++;
    return result_of(clEnqueueCopyBuffer(queue, buffer_of(from, bytes), buffer_of(to, bytes), offset_of(from),
                                         offset_of(to), bytes, 0, NULL, NULL));
}

/* The image of the real NVRTC, a cubin or PTX, loads but cannot run. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    NEEDS_CONTEXT;
    const char *source = image;
    mock.modules++;
    *module = NULL;
    if (memcmp(source, "\177ELF", 4) == 0 || strstr(source, "\n.target sm_"))
        return CUDA_SUCCESS;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    *module = (CUmodule)program;
    return result_of(clBuildProgram(program, 1, &device, "-w -cl-kernel-arg-info", NULL, NULL));
}

CUresult cuModuleUnload(CUmodule module)
{
    NEEDS_CONTEXT;
    mock.modules--;
    return result_of(module ? clReleaseProgram((cl_program)module) : 0);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    NEEDS_CONTEXT;
    cl_int code = 0;
    *function = module ? (CUfunction)clCreateKernel((cl_program)module, name, &code) : NULL;
    return code ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

static int most_shared_bytes = 48 << 10; /* a real driver has one for each function */

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int figure)
{
    NEEDS_CONTEXT;
    (void)function;
    most_shared_bytes = figure > most_shared_bytes ? figure : most_shared_bytes;
    return attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    NEEDS_CONTEXT;
    if (blocks_y * blocks_z * threads_y * threads_z != 1 || shared_bytes > (unsigned)most_shared_bytes || extra)
        return CUDA_ERROR_INVALID_VALUE;
    mock.launches++;
    mock.stream = (intptr_t)stream;
    if (mock.launch_error || !function)
        return mock.launch_error ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;

    cl_kernel kernel = (cl_kernel)function;
    cl_uint count = 0;
    clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    for (cl_uint place = 0; place < count; place++, parameters++) {
        cl_kernel_arg_address_qualifier space = 0;
        uint64_t word = *(const uint64_t *)*parameters;
        clGetKernelArgInfo(kernel, place, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space, NULL);
        if (space == CL_KERNEL_ARG_ADDRESS_GLOBAL) {
            cl_mem memory = buffer_of(word, 0);
            if (word && !memory)
                return CUDA_ERROR_ILLEGAL_ADDRESS;
            clSetKernelArg(kernel, place++, sizeof(cl_mem), (const void *)&memory);
            word = offset_of(word);
        }
        clSetKernelArg(kernel, place, sizeof word, &word);
    }
    const size_t group = threads_x, items = group * blocks_x;
    return result_of(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
}

CUresult cuStreamSynchronize(CUstream stream)
{
    NEEDS_CONTEXT;
    (void)stream;
    mock.synchronizations++;
    return result_of(clFinish(queue));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    NEEDS_CONTEXT;
    (void)stream;
    *status = mock.is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    NEEDS_CONTEXT;
    (void)stream;
    mock.waits++;
    return event && !flags ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    NEEDS_CONTEXT;
    mock.events++;
    *event = (CUevent)&mock;
    return flags == CU_EVENT_DISABLE_TIMING ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    NEEDS_CONTEXT;
    (void)stream;
    return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventSynchronize(CUevent event)
{
    NEEDS_CONTEXT;
    return event ? result_of(clFinish(queue)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventDestroy(CUevent event)
{
    NEEDS_CONTEXT;
    mock.events--;
    return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* A program, and what it compiles to, is its source. */
nvrtcResult nvrtcVersion(int *major, int *minor)
{
    *major = *minor = 0;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int *count)
{
    *count = 1;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *list)
{
    *list = 80;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name, int header_count,
                               const char *const *headers, const char *const *header_names)
{
    if (!name || header_count || headers || header_names)
        return NVRTC_ERROR_INVALID_INPUT;
    *program = (nvrtcProgram)strdup(source);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options)
{
    __atomic_add_fetch(&mock.compilations, 1, __ATOMIC_RELAXED);
    if (!dlopen("libnvrtc-builtins.so.0.0", RTLD_NOW | RTLD_NOLOAD)) /* as if it were on no path of the loader */
        return NVRTC_ERROR_BUILTIN_OPERATION_FAILURE;
    return program && count == 1 && strcmp(*options, "--gpu-architecture=sm_80") == 0 ? NVRTC_SUCCESS
                                                                                      : NVRTC_ERROR_INVALID_OPTION;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program)
{
    free(*program);
    return NVRTC_SUCCESS;
}

#define PRODUCT(name)                                                                                                  \
    nvrtcResult nvrtcGet##name##Size(nvrtcProgram program, size_t *size)                                               \
    {                                                                                                                  \
        *size = strlen((const char *)program) + 1;                                                                     \
        return NVRTC_SUCCESS;                                                                                          \
    }                                                                                                                  \
    nvrtcResult nvrtcGet##name(nvrtcProgram program, char *text)                                                       \
    {                                                                                                                  \
        memcpy(text, program, strlen((const char *)program) + 1);                                                      \
        return NVRTC_SUCCESS;                                                                                          \
    }
PRODUCT(CUBIN)
PRODUCT(PTX)
PRODUCT(ProgramLog)
