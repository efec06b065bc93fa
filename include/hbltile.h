/* hbltile: communication bounds, tiles and tuned kernels for affine loop nests.
 *
 * A function that can fail returns a status and, if `diag` is not NULL, says there what went wrong. On failure its
 * first argument, if that is a result, is set to NULL. Strings and shapes are copied, options may be NULL for the
 * defaults, and freeing NULL does nothing. The library never prints or exits. Several threads may share a handle as
 * long as all of them pass it as const. */
#ifndef HBLTILE_H
#define HBLTILE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HBLTILE_API __attribute__((visibility("default")))

/* Append only: the values are part of the ABI. */
typedef enum {
    HBLTILE_OK = 0,
    HBLTILE_INVALID = 1,     /* the input is wrong */
    HBLTILE_UNSUPPORTED = 2, /* the input is fine, but past a limit or without a method */
    HBLTILE_NO_MEMORY = 3,
    HBLTILE_SYSTEM = 4,   /* a file or a process failed */
    HBLTILE_MISMATCH = 5, /* hbltile_check found a wrong result */
    HBLTILE_STOPPED = 6   /* see hbltile_stop_on */
} hbltile_status;

typedef struct {
    hbltile_status status;
    int line, column; /* in the program, from 1, the column in bytes; 0 when there is no position */
    char message[1024];
} hbltile_diag;

typedef struct hbltile_options hbltile_options;
typedef struct hbltile_program hbltile_program;
typedef struct hbltile_kernel hbltile_kernel;
typedef struct hbltile_file hbltile_file;
typedef struct hbltile_sparse hbltile_sparse;

/* A dense row-major array or a sparse one, without its data. Only the library makes these, so that it can append
 * fields. */
typedef struct {
    const char *name;
    const char *dtype; /* "f64", "f32", ... */
    int rank;
    const int64_t *shape;
    int64_t bytes; /* INT64_MAX if it is that or more */
    int optional;  /* nonzero for an input whose data may be NULL */
    int assigned;  /* nonzero for an input that the program later writes */
    /* Nonzero if its data, wherever a function takes a buffer, is a hbltile_sparse. `bytes` is then 0. */
    int sparse;
    int64_t entries; /* of a sparse array: those of a file, or as many as a program expects */
    /* 0 or 1: where the coordinates started in the .tns file that this describes, or start in one that it is saved to.
     */
    int index_base;
} hbltile_array;

HBLTILE_API const char *hbltile_version(void);
/* Frees a text or a buffer that the library handed over. */
HBLTILE_API void hbltile_free(void *memory);
/* While `*flag` is not 0, this thread's runs and analyses end with HBLTILE_STOPPED after their current statement. A
 * signal handler or another thread may set it. NULL ends the watch. */
HBLTILE_API void hbltile_stop_on(const volatile int *flag);
/* omp_get_max_threads and omp_set_num_threads of the library's OpenMP, for a host that does not use OpenMP itself. The
 * number belongs to the calling thread. It limits the threads of each call that has no option "threads". */
HBLTILE_API int hbltile_max_threads(void);
HBLTILE_API void hbltile_set_max_threads(int count);
/* For the handler of a signal that is to end the process: removes the library's temporary files and ends its compilers.
 * Gives the number of files that were being written, and are as they were. Calls that write never return afterwards. */
HBLTILE_API int hbltile_abandon(void);

/* Options, named and written as on the command line: ("cache", "32KiB,1MiB"), ("optimized", "true"). Each function
 * reads those that concern it, so one handle can serve several. A call that fails changes nothing. */
HBLTILE_API hbltile_status hbltile_options_new(hbltile_options **options, hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_options_set(hbltile_options *options, const char *name, const char *value,
                                               hbltile_diag *diag);
/* Sets or overrides an extent or a const: ("k", "256"). */
HBLTILE_API hbltile_status hbltile_options_set_size(hbltile_options *options, const char *name, const char *value,
                                                    hbltile_diag *diag);
/* Gives an input's shape, from which the indices take their extents. */
HBLTILE_API hbltile_status hbltile_options_set_shape(hbltile_options *options, const char *name, int rank,
                                                     const int64_t *shape, hbltile_diag *diag);
/* The same for a sparse input. The count of entries guides the optimizer; runs take any number. */
HBLTILE_API hbltile_status hbltile_options_set_sparse_shape(hbltile_options *options, const char *name, int rank,
                                                            const int64_t *shape, int64_t entries, hbltile_diag *diag);
/* Gives a type to an input that has its shape, in place of the option "dtype"; a declaration overrides both. A scalar's
 * may be "number", as of a Python float: f64 among its like, and rounded only where it meets an f32 array. */
HBLTILE_API hbltile_status hbltile_options_set_type(hbltile_options *options, const char *name, const char *type,
                                                    hbltile_diag *diag);
/* Gives the named inputs the shapes of their files, which have not been read, and sets "dtype" to suit them unless it
 * is set. Refuses .tns files that seem to count from different bases. */
HBLTILE_API hbltile_status hbltile_options_set_files(hbltile_options *options, int count, const char *const *names,
                                                     hbltile_file *const *files, hbltile_diag *diag);
/* Refuses an option that is set, but would do nothing for this use: a verb of the command, "kernel_compile" with the
 * parsing before it, "cp_from_dense" or "cp_from_sparse". */
HBLTILE_API hbltile_status hbltile_options_check(const hbltile_options *options, const char *use, hbltile_diag *diag);
/* The names that hbltile_options_set takes, numbered from 0; NULL past the last. */
HBLTILE_API const char *hbltile_option_name(int number);
HBLTILE_API void hbltile_options_free(hbltile_options *options);

/* The offset at which a line of the source starts, numbered as in a diagnostic. The first starts after any byte order
 * mark. `end`, if not NULL, gets the offset of the line's ending. */
HBLTILE_API size_t hbltile_source_line(const char *source, size_t length, int number, size_t *end);
/* Hands over the source as statements that more can follow: an einsum string is written out, and all else is copied. */
HBLTILE_API hbltile_status hbltile_source_statements(char **statements, const char *source, size_t length,
                                                     hbltile_diag *diag);
/* Reads the subscripts of numpy.einsum for `count` operands, whose shapes stand one after another in `extents`. Hands
 * over JSON with the index of each axis of the "inputs" and the "output", and the indices' "extents". Those of an
 * ellipsis are e0, e1 and so on; an output may leave them out only if `sums_ellipsis` is not 0. Every character of
 * UTF-8 beyond ASCII counts as a letter. */
HBLTILE_API hbltile_status hbltile_einsum_indices(char **json, const char *subscripts, int count, const int *ranks,
                                                  const int64_t *extents, int sums_ellipsis, hbltile_diag *diag);
/* Orders such a call, of any number of operands. Hands over JSON with its "inputs" and "output"; its "steps", each with
 * the indices of its "result" and the places of its "operands", as numpy.einsum_path numbers them; and the "slices",
 * "flops" and "temporary_bytes" that go with "memory_bytes", the option `memory` or a share of the machine's.
 * `given` is NULL, or a path to follow: for each step the number of its operands and their places, and then 0. */
HBLTILE_API hbltile_status hbltile_einsum_path(char **json, const char *subscripts, int count, const int *ranks,
                                               const int64_t *extents, int element_bytes, const int *given,
                                               const hbltile_options *options, hbltile_diag *diag);

/* A contraction of strided arrays on the library's built-in kernels. It is planned in microseconds, with no compiler.
 */
typedef struct hbltile_contraction hbltile_contraction;
/* The lists describe each operand in turn, and then the result. `types` has a letter for each, as in BLAS: s, d, c or
 * z, all of one precision. `labels` has a number for each axis, from 0 to less than the axes of all the arrays; those
 * that the result lacks are summed over. `axes` has an array's extents, and then its strides in bytes. An operand's
 * axis of extent 1 broadcasts. An extent of 0 is HBLTILE_UNSUPPORTED. */
HBLTILE_API hbltile_status hbltile_contraction_plan(hbltile_contraction **contraction, const char *types,
                                                    const int *ranks, const int *labels, const int64_t *axes,
                                                    hbltile_diag *diag);
/* `arrays` has the first element of each operand, which is only read, and then the result's. No element of the result
 * may share memory with another, or with an operand. Several threads may run one contraction at once. */
HBLTILE_API hbltile_status hbltile_contraction_run(const hbltile_contraction *contraction, void *const *arrays,
                                                   hbltile_diag *diag);
/* An estimate of a run on one thread. One of up to 30,000 cycles starts no other thread. */
HBLTILE_API double hbltile_contraction_cycles(const hbltile_contraction *contraction);
/* As hbltile_kernel_runs_to_repay, for the same contraction as a program. */
HBLTILE_API double hbltile_contraction_runs_to_repay(const hbltile_contraction *contraction);
HBLTILE_API void hbltile_contraction_free(hbltile_contraction *contraction);
/* Frees the workspace, of up to 256 MiB, that the last run has left for the next. */
HBLTILE_API void hbltile_contraction_release(void);

/* A program, from the language or an einsum string, with its sizes, shapes and types settled. */
HBLTILE_API hbltile_status hbltile_program_parse(hbltile_program **program, const char *source, size_t length,
                                                 const hbltile_options *options, hbltile_diag *diag);
/* Finds the mistakes that no sizes or shapes could mend, for a caller that does not know those yet. */
HBLTILE_API hbltile_status hbltile_program_check_syntax(const char *source, size_t length, hbltile_diag *diag);
/* Numbered from 0; NULL past the last. Inputs are in byte order of their names; outputs are in `output` order, if the
 * program gives one. The descriptions live as long as the program. */
HBLTILE_API const hbltile_array *hbltile_program_input(const hbltile_program *program, int number);
HBLTILE_API const hbltile_array *hbltile_program_output(const hbltile_program *program, int number);
/* What is allowed but probably not meant, numbered likewise. */
HBLTILE_API const hbltile_diag *hbltile_program_warning(const hbltile_program *program, int number);
/* Whether it repeats statements and, if so, whether the data decide how often, as with `until` and `fixpoint`. */
typedef enum { HBLTILE_NO_BLOCKS = 0, HBLTILE_COUNTED_BLOCKS = 1, HBLTILE_OPEN_BLOCKS = 2 } hbltile_blocks;
HBLTILE_API hbltile_blocks hbltile_program_blocks(const hbltile_program *program);
HBLTILE_API void hbltile_program_free(hbltile_program *program);

/* Analyses. Each hands over the JSON that the command of its name prints. */
HBLTILE_API hbltile_status hbltile_bound(char **json, const hbltile_program *program, const hbltile_options *options,
                                         hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_tile(char **json, const hbltile_program *program, const hbltile_options *options,
                                        hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_sweep(char **json, const hbltile_program *program, const hbltile_options *options,
                                         hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_polytope(char **json, const hbltile_program *program, const hbltile_options *options,
                                            hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_show(char **json, const hbltile_program *program, const hbltile_options *options,
                                        hbltile_diag *diag);
/* That of `report --json`. Unless the options "peak" and "bandwidth" are set, it first measures this machine's. */
HBLTILE_API hbltile_status hbltile_report(char **json, const hbltile_program *program, const hbltile_options *options,
                                          hbltile_diag *diag);

/* Hands over the tuned program as one C file. */
HBLTILE_API hbltile_status hbltile_emit(char **source, const hbltile_program *program, const hbltile_options *options,
                                        hbltile_diag *diag);

/* For a program that was parsed with the option "c-file": times its loops, tuned and as they are written, on seeded
 * numbers, and hands over the JSON of `run`. HBLTILE_MISMATCH if the results differ by more than rounding. */
HBLTILE_API hbltile_status hbltile_compare(char **json, const hbltile_program *program, const hbltile_options *options,
                                           hbltile_diag *diag);

/* These take about as many seconds as the option "tune" says, and hand over a report in JSON. What they find is saved
 * beside the compiled kernels, and serves all later planning on this machine. */
/* Times other schedules for the program's kernels, on arrays of its own. */
HBLTILE_API hbltile_status hbltile_tune(char **json, const hbltile_program *program, const hbltile_options *options,
                                        hbltile_diag *diag);
/* Fits the model that chooses schedules. */
HBLTILE_API hbltile_status hbltile_calibrate(char **json, const hbltile_options *options, hbltile_diag *diag);

/* Plans and compiles the program, which must outlive the kernel. Refuses it if its arrays cannot fit in memory. */
HBLTILE_API hbltile_status hbltile_kernel_compile(hbltile_kernel **kernel, const hbltile_program *program,
                                                  const hbltile_options *options, hbltile_diag *diag);
/* The same, for inputs of which some are constant: those that are not NULL in `constants`. What depends on them alone
 * is computed and packed now, and shared with other kernels that are bound to the same addresses. Their data must stay
 * as it is until the kernel is freed. Runs ignore their places among the inputs. */
HBLTILE_API hbltile_status hbltile_kernel_bind(hbltile_kernel **kernel, const hbltile_program *program,
                                               const void *const *constants, const hbltile_options *options,
                                               hbltile_diag *diag);
/* Runs on the caller's buffers, numbered as the program's inputs and outputs. An output may overlap an input, at the
 * cost of a copy, but not another output. */
HBLTILE_API hbltile_status hbltile_kernel_run(hbltile_kernel *kernel, const void *const *inputs, void *const *outputs,
                                              hbltile_diag *diag);
/* The same on buffers that need not be dense. For each input and output there is NULL, for dense, or the distance in
 * bytes along each axis, which may be negative, and in an input 0. Each that is not dense costs a copy. Either list may
 * be NULL too. */
HBLTILE_API hbltile_status hbltile_kernel_run_strided(hbltile_kernel *kernel, const void *const *inputs,
                                                      const int64_t *const *input_strides, void *const *outputs,
                                                      const int64_t *const *output_strides, hbltile_diag *diag);
/* With the option "device", buffers on the host are copied to the device and back in each run, and constants once. With
 * CUDA any buffer may also be dense memory of that device, which is used where it lies. A run whose outputs are all
 * there returns once its work is in this cudaStream_t, which at first is NULL. */
HBLTILE_API void hbltile_kernel_set_stream(hbltile_kernel *kernel, void *stream);
/* Such as "cuda:0 (NVIDIA H100)"; NULL for the processor. */
HBLTILE_API const char *hbltile_kernel_device(const hbltile_kernel *kernel);
/* On a device, the time of the last run that had an output on the host, without the copies of its inputs and outputs.
 */
HBLTILE_API double hbltile_kernel_device_seconds(const hbltile_kernel *kernel);
/* Later runs call this between statements, on the caller's thread, at most ten times a second, with the share of the
 * work that is done, from 0 to 1. NULL ends the calls. */
typedef void hbltile_progress(void *context, double done);
HBLTILE_API void hbltile_kernel_set_progress(hbltile_kernel *kernel, hbltile_progress *progress, void *context);
/* Of the last run; a multiply-add counts as two. Before the first, blocks that may end early count at their most
 * passes. */
HBLTILE_API double hbltile_kernel_flops(const hbltile_kernel *kernel);
/* How often the last run ran the blocks that derivatives pass through, not counting the run right before each pass's
 * adjoint. -1 if there is no such block. */
HBLTILE_API int64_t hbltile_kernel_forward_steps(const hbltile_kernel *kernel);
/* Statements that were not compiled run on the library's built-in kernels, or on its interpreter. This is about how
 * many runs it takes them to lose the time of their compilation; infinite if there are none. No clock is read. */
HBLTILE_API double hbltile_kernel_runs_to_repay(const hbltile_kernel *kernel);
/* The memory that it holds between runs, for temporaries, workspace, its plan and its program. */
HBLTILE_API int64_t hbltile_kernel_bytes(const hbltile_kernel *kernel);
/* The rounds that the last run took: of the program's fixpoints or, unless `of_derivatives` is 0, of their derivatives.
 */
HBLTILE_API int64_t hbltile_kernel_rounds(const hbltile_kernel *kernel, int of_derivatives);
/* The most memory that the temporary arrays take together, which the option "memory" limits. */
HBLTILE_API int64_t hbltile_kernel_temporary_bytes(const hbltile_kernel *kernel);
/* What the user should be told, such as that there is no compiler; else NULL. */
HBLTILE_API const char *hbltile_kernel_notice(const hbltile_kernel *kernel);
HBLTILE_API void hbltile_kernel_free(hbltile_kernel *kernel);

/* Compares a run's outputs with what plain loops make of the same inputs. `error`, if not NULL, gets the largest
 * difference as a share of its array's largest magnitude. The loops are those of the unoptimized program, which may
 * need too much memory (HBLTILE_NO_MEMORY) or time (HBLTILE_UNSUPPORTED); with the option "optimized" they are those of
 * the program that ran. */
HBLTILE_API hbltile_status hbltile_check(double *error, const hbltile_program *program, const void *const *inputs,
                                         void *const *outputs, const hbltile_options *options, hbltile_diag *diag);

/* Hands over room for the array, not cleared. Kernels take any memory, but are fastest on this. */
HBLTILE_API hbltile_status hbltile_buffer_new(void **data, const hbltile_array *array, hbltile_diag *diag);
/* Fills it with numbers in (0, 1] that depend only on the seed and the array's name. */
HBLTILE_API hbltile_status hbltile_buffer_randomize(void *data, const hbltile_array *array, uint64_t seed,
                                                    hbltile_diag *diag);

/* The data of a sparse array of this shape and type, with no entries yet. A run replaces those of an output. */
HBLTILE_API hbltile_status hbltile_sparse_new(hbltile_sparse **sparse, const hbltile_array *array, hbltile_diag *diag);
/* Replaces the entries. coordinates[axis][entry] counts from 0; any order will do, and duplicates are added up. If only
 * the values differ from those that it had, kernels keep what they have worked out from the pattern. */
HBLTILE_API hbltile_status hbltile_sparse_set(hbltile_sparse *sparse, int64_t count, const int64_t *const *coordinates,
                                              const double *values, hbltile_diag *diag);
HBLTILE_API int64_t hbltile_sparse_count(const hbltile_sparse *sparse);
/* Fills the caller's lists, each with room for that count, in row-major order. A stored value may be 0. */
HBLTILE_API hbltile_status hbltile_sparse_get(const hbltile_sparse *sparse, int64_t *const *coordinates, double *values,
                                              hbltile_diag *diag);
HBLTILE_API void hbltile_sparse_free(hbltile_sparse *sparse);

/* Opens a file or a pipe of any format that holds an array. "x.npz:A" is the array A of that archive. */
HBLTILE_API hbltile_status hbltile_file_open(hbltile_file **file, const char *path, hbltile_diag *diag);
/* The same, by the options "index-base" and "threads". With "mpi" it is hbltile_mpi_file_open. */
HBLTILE_API hbltile_status hbltile_file_open_with(hbltile_file **file, const char *path, const hbltile_options *options,
                                                  hbltile_diag *diag);
/* The same, for the input of this name: of an archive with several arrays it takes the one that is so named. */
HBLTILE_API hbltile_status hbltile_file_open_for(hbltile_file **file, const char *path, const char *name,
                                                 const hbltile_options *options, hbltile_diag *diag);
/* Its name is the path. Its type is f32 for float16 and float32, else f64. */
HBLTILE_API const hbltile_array *hbltile_file_array(const hbltile_file *file);
/* Reads the elements, once, as those of `array`, which has the file's shape. Refuses an integer that its type would
 * round, and a real that would overflow it. */
HBLTILE_API hbltile_status hbltile_file_read(hbltile_file *file, const hbltile_array *array, void *data,
                                             hbltile_diag *diag);
HBLTILE_API void hbltile_file_close(hbltile_file *file);

/* Saving replaces no file until all are complete. hbltile_save_probe changes nothing: it finds a bad path before long
 * work is done. */
HBLTILE_API hbltile_status hbltile_save_probe(const char *path, hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_save_arrays(int count, const char *const *paths, const hbltile_array *const *arrays,
                                               void *const *data, hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_save_text(const char *path, const char *content, hbltile_diag *diag);

/* A tensor, with the plan for its CP decomposition. The option "rank" is required. */
typedef struct hbltile_cp hbltile_cp;
/* From any file that hbltile_file_open takes. Only this one takes the option "mpi". */
HBLTILE_API hbltile_status hbltile_cp_open(hbltile_cp **cp, const char *path, const hbltile_options *options,
                                           hbltile_diag *diag);
/* From elements of the option "dtype", which must stay as they are until the handle is freed. `strides` is NULL for
 * row-major, or in bytes. Only a layout that is dense in no order of its axes costs a copy. */
HBLTILE_API hbltile_status hbltile_cp_from_dense(hbltile_cp **cp, int order, const int64_t *shape, const void *data,
                                                 const int64_t *strides, const hbltile_options *options,
                                                 hbltile_diag *diag);
/* From entries in any order, which are copied. Each has `order` coordinates, from 0. Duplicates add up. With the
 * "dtype" c128, each value is two doubles. So are the elements of any complex tensor's factors and core. */
HBLTILE_API hbltile_status hbltile_cp_from_sparse(hbltile_cp **cp, int order, const int64_t *shape, int64_t count,
                                                  const int64_t *coordinates, const double *values,
                                                  const hbltile_options *options, hbltile_diag *diag);
/* These three make the same handle for a Tucker decomposition, and require the option "ranks", such as "8,8,4". */
HBLTILE_API hbltile_status hbltile_tucker_open(hbltile_cp **tucker, const char *path, const hbltile_options *options,
                                               hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_tucker_from_dense(hbltile_cp **tucker, int order, const int64_t *shape,
                                                     const void *data, const int64_t *strides,
                                                     const hbltile_options *options, hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_tucker_from_sparse(hbltile_cp **tucker, int order, const int64_t *shape,
                                                      int64_t count, const int64_t *coordinates, const double *values,
                                                      const hbltile_options *options, hbltile_diag *diag);
/* Each mode's factor, numbered from 0, then the weights or the core, then NULL. */
HBLTILE_API const hbltile_array *hbltile_cp_array(const hbltile_cp *cp, int number);
/* Called on the caller's thread after each sweep, which count from 1. Nonzero makes that sweep the last. */
typedef int hbltile_cp_progress(void *context, int sweep, double fit, double seconds);
/* Runs the sweeps, and hands over the JSON of `cp`. `start` has the factors and `results` room for the arrays; they may
 * be the same memory. Either list, any member and `progress` may be NULL. A factor without a start comes from the
 * option "init", else from "seed". The option "out" saves the results. */
HBLTILE_API hbltile_status hbltile_cp_run(char **json, hbltile_cp *cp, const double *const *start,
                                          double *const *results, hbltile_cp_progress *progress, void *context,
                                          hbltile_diag *diag);
HBLTILE_API void hbltile_cp_free(hbltile_cp *cp);

/* Runs over MPI ranks. Every rank makes the same calls, from one thread. A failure on one rank is that of all, and of
 * all later calls. */
/* Loads MPI, starts it unless the host has, and gives this rank's number. The option "mpi" needs this first. */
HBLTILE_API hbltile_status hbltile_mpi_start(int *rank, hbltile_diag *diag);
/* Passes on a failure of the caller's own, which `diag` holds unless its status is HBLTILE_OK. A rank that has failed
 * may call this in place of whichever call the others make next. */
HBLTILE_API hbltile_status hbltile_mpi_agree(hbltile_diag *diag);
/* Ranks that go on to another call get a failure from it. This one fails if the rank ran out of memory where it could
 * not tell the others. They then wait until its process ends. */
HBLTILE_API hbltile_status hbltile_mpi_stop(void);
/* Reads this rank's parts of the inputs, runs, and saves the outputs together; hands over the JSON of `run`. The paths
 * are numbered as the program's inputs and outputs. An input without one is random, unless it is optional. */
HBLTILE_API hbltile_status hbltile_mpi_run(char **json, const hbltile_program *program, const char *const *input_paths,
                                           const char *const *output_paths, const hbltile_options *options,
                                           hbltile_diag *diag);
/* As hbltile_file_open, on all ranks together, to learn an input's shape. Each scans only its part of a .tns file,
 * whose entries are not kept. */
HBLTILE_API hbltile_status hbltile_mpi_file_open(hbltile_file **file, const char *path, hbltile_diag *diag);

/* Arrays that stay spread over the ranks of a communicator between calls. All its ranks make each call that has a
 * diagnostic, with the same arguments unless it says otherwise. Such a call fails on all of them or on none, and a
 * failure changes nothing. */
typedef struct hbltile_comm hbltile_comm;
typedef struct hbltile_spread hbltile_spread;
typedef struct hbltile_spread_program hbltile_spread_program;

/* For the communicator whose MPI_Comm_c2f is `*handle`, or with NULL for MPI_COMM_WORLD. It loads MPI, and starts it
 * unless the host has. The library works on a duplicate, which lasts until hbltile_mpi_stop. */
HBLTILE_API hbltile_status hbltile_mpi_comm(hbltile_comm **comm, const int *handle, hbltile_diag *diag);
HBLTILE_API int hbltile_comm_rank(const hbltile_comm *comm);
HBLTILE_API int hbltile_comm_size(const hbltile_comm *comm);
/* What the user should be told of the last call; else NULL. */
HBLTILE_API const char *hbltile_comm_notice(const hbltile_comm *comm);
/* A rank that has failed by itself calls this in place of the others' next call, which then fails with the message. */
HBLTILE_API void hbltile_comm_fail(hbltile_comm *comm, const char *message);

/* Zeros of "f32", "f64", "c64" or "c128"; or a scalar "number" or "complex number", of doubles, which leaves the
 * precision of a result to the other operands. `storage` is "" for dense, "sparse", or symmetries as a declaration has
 * them, such as "symmetric(1,2)". A symmetric array is packed. */
HBLTILE_API hbltile_status hbltile_spread_zeros(hbltile_spread **array, hbltile_comm *comm, const char *type, int rank,
                                                const int64_t *shape, const char *storage, hbltile_diag *diag);
/* From a whole dense array, with strides as in hbltile_kernel_run_strided. Only the rank `root` need have its data. If
 * that is -1, each keeps a part of its own copy, and copies that a sample shows to differ are refused. */
HBLTILE_API hbltile_status hbltile_spread_from_dense(hbltile_spread **array, hbltile_comm *comm, const char *type,
                                                     int rank, const int64_t *shape, const void *data,
                                                     const int64_t *strides, int root, hbltile_diag *diag);
/* As hbltile_file_open_with and hbltile_save_arrays. Each rank reads or writes a part. */
HBLTILE_API hbltile_status hbltile_spread_load(hbltile_spread **array, hbltile_comm *comm, const char *path,
                                               const hbltile_options *options, hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_spread_save(const hbltile_spread *array, const char *path, hbltile_diag *diag);
/* A copy of another type or storage; NULL keeps either. An array must have any symmetry that is asked for. */
HBLTILE_API hbltile_status hbltile_spread_convert(hbltile_spread **array, const hbltile_spread *source,
                                                  const char *type, const char *storage, hbltile_diag *diag);
HBLTILE_API void hbltile_spread_free(hbltile_spread *array);

HBLTILE_API const hbltile_array *hbltile_spread_array(const hbltile_spread *array);
HBLTILE_API const char *hbltile_spread_storage(const hbltile_spread *array);
/* The elements or entries that this rank stores. */
HBLTILE_API int64_t hbltile_spread_local_size(const hbltile_spread *array);
/* This rank's elements, row-major, to read or change. Along each axis they are `count` places, from `first` and `step`
 * apart. NULL if the array is sparse or packed. */
HBLTILE_API void *hbltile_spread_local(hbltile_spread *array, int64_t *first, int64_t *step, int64_t *count);
/* Gives every rank the whole, in a buffer or a hbltile_sparse for hbltile_spread_array. */
HBLTILE_API hbltile_status hbltile_spread_gather(const hbltile_spread *array, void *data, hbltile_diag *diag);
/* Each rank names any elements, with all the coordinates of one after those of another. Of several values for one
 * element, the last of the highest rank stays, unless `adds` has them all added to it. An element of a symmetric array
 * changes with its images. A complex one has two values. */
HBLTILE_API hbltile_status hbltile_spread_read(const hbltile_spread *array, int64_t count, const int64_t *coordinates,
                                               double *values, hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_spread_write(hbltile_spread *array, int64_t count, const int64_t *coordinates,
                                                const double *values, int adds, hbltile_diag *diag);

/* Slices and transposes. A selection has a rank and a shape, and one of these for each axis of the array: at the
 * selection's element s, the subscript is first + step * s[axis], or `first` if the axis is -1. */
typedef struct {
    int64_t first, step;
    int axis;
} hbltile_subscript;
/* A copy of the selection. */
HBLTILE_API hbltile_status hbltile_spread_select(hbltile_spread **array, const hbltile_spread *source, int rank,
                                                 const int64_t *shape, const hbltile_subscript *subscripts,
                                                 hbltile_diag *diag);
/* Replaces the selection's elements by those of `value`, which is broadcast. The array must not be symmetric. */
HBLTILE_API hbltile_status hbltile_spread_assign(hbltile_spread *array, int rank, const int64_t *shape,
                                                 const hbltile_subscript *subscripts, const hbltile_spread *value,
                                                 hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_spread_reshape(hbltile_spread **array, const hbltile_spread *source, int rank,
                                                  const int64_t *shape, hbltile_diag *diag);

/* As numpy.einsum. A result keeps a symmetry that all operands with those indices have. */
HBLTILE_API hbltile_status hbltile_spread_einsum(hbltile_spread **array, const char *subscripts, int count,
                                                 const hbltile_spread *const *operands, const hbltile_options *options,
                                                 hbltile_diag *diag);
/* An expression of the language, such as "a + exp(b)", on each element of the operands a, b, c and so on. They are
 * broadcast as NumPy's are. */
HBLTILE_API hbltile_status hbltile_spread_apply(hbltile_spread **array, const char *expression, int count,
                                                const hbltile_spread *const *operands, hbltile_diag *diag);
/* By "+", "*", "max" or "min", over the axes k for which `axes` has bit k. */
HBLTILE_API hbltile_status hbltile_spread_reduce(hbltile_spread **array, const char *operation,
                                                 const hbltile_spread *source, uint32_t axes, hbltile_diag *diag);

/* A program for spread arrays of any shapes. The options must stay as they are while it lives. Not collective. */
HBLTILE_API hbltile_status hbltile_spread_program_new(hbltile_spread_program **program, const char *source,
                                                      size_t length, const hbltile_options *options,
                                                      hbltile_diag *diag);
/* Hands over the outputs, which have their names, in a list that ends in NULL and is for hbltile_free. The communicator
 * keeps the plans that were used last. */
HBLTILE_API hbltile_status hbltile_spread_program_run(hbltile_spread ***outputs, const hbltile_spread_program *program,
                                                      hbltile_comm *comm, int count, const char *const *names,
                                                      const hbltile_spread *const *inputs, hbltile_diag *diag);
HBLTILE_API void hbltile_spread_program_free(hbltile_spread_program *program);

/* As hbltile_cp_open and hbltile_tucker_open, on the tensor's ranks. They copy it. `mask` is NULL, or 1 where an entry
 * is observed and else 0. In hbltile_cp_run, every rank then gives and gets whole factors. */
HBLTILE_API hbltile_status hbltile_cp_from_spread(hbltile_cp **cp, const hbltile_spread *tensor,
                                                  const hbltile_spread *mask, const hbltile_options *options,
                                                  hbltile_diag *diag);
HBLTILE_API hbltile_status hbltile_tucker_from_spread(hbltile_cp **tucker, const hbltile_spread *tensor,
                                                      const hbltile_options *options, hbltile_diag *diag);

#ifdef __cplusplus
}
#endif

#endif
