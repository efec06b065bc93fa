/* A kernel is listed as its sum alone. The consumer that is fused into it runs once an element, and may read arrays of
 * its own, which the kernel's figures must count too. */
#ifndef REPORT_EPILOGUE_H
#define REPORT_EPILOGUE_H

#include "report/listing.h"

/* The consumer as a nest over the result's elements, or NULL if the list's nest of that number has none. */
const nest *epilogue_of(arena *a, const listing *list, int number);
/* At most the bytes of the consumer's arrays that the sum does not touch. */
int64_t epilogue_own_bytes(const nest *consumer, const nest *sum);
/* The sum's traffic, with the consumer's loads. */
traffic epilogue_traffic(arena *a, const nest *consumer, const traffic *sum);

#endif
