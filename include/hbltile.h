/* hbltile: communication bounds, tiles and tuned kernels for affine loop nests. */
#ifndef HBLTILE_H
#define HBLTILE_H

#define HBLTILE_API __attribute__((visibility("default")))

typedef enum { /* Append only: the values are part of the ABI. */
               HBLTILE_OK = 0,
               HBLTILE_INVALID = 1,     /* the input is wrong */
               HBLTILE_UNSUPPORTED = 2, /* the input is fine, but past a limit or without a method */
               HBLTILE_NO_MEMORY = 3,
               HBLTILE_SYSTEM = 4 /* a file or a process failed */
} hbltile_status;

typedef struct {
    hbltile_status status;
    int line, column; /* in the program, from 1, the column in bytes; 0 when there is no position */
    char message[1024];
} hbltile_diag;

#endif
