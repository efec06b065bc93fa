/* Where a program runs. */
#ifndef EXEC_DEVICE_KIND_H
#define EXEC_DEVICE_KIND_H

typedef enum { DEVICE_CPU, DEVICE_CUDA, DEVICE_OPENCL, DEVICE_KINDS } device_kind;

enum { DEVICE_MAX_NUMBER = 255 };

/* As the option "device" has it. */
static inline const char *device_kind_name(device_kind kind)
{
    return kind == DEVICE_CUDA ? "cuda" : kind == DEVICE_OPENCL ? "opencl" : "cpu";
}

#endif
