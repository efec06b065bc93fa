/* Tensors and factors as files in the test's folder. */
#ifndef TESTS_CLI_FACTOR_FILES_H
#define TESTS_CLI_FACTOR_FILES_H

#include "support/plain_cp.h"

/* Writes the tensor as x.tns and x.npy, and random factors to start/. Gives what plain sweeps make of those. */
plain_model factor_files_prepare(const coo *t, int rank, int sweeps);
/* The folder holds these factors and weights. */
void factor_files_expect(const char *folder, const coo *t, const plain_model *wanted);

#endif
