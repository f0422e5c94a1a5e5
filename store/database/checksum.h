/* store/database/checksum.h: finds accidental damage. Part of the stored format, so it never
 * changes. */
#pragma once
#include "busmodel/base/base.h"

/* XXH3. The second gives the same for bytes that lie in several pieces. */
uint64_t checksum_bytes(uint64_t seed, Bytes bytes);
uint64_t checksum_pieces(uint64_t seed, const Bytes *pieces, size_t count);

/* Rows keep the checksum that they were written with, so those of format 1 are read by these. */
uint64_t checksum_format_1_bytes(uint64_t seed, Bytes bytes);
uint64_t checksum_format_1_number(uint64_t seed, uint64_t number);

/* By either. */
bool checksum_matches(uint64_t checksum, uint64_t seed, Bytes bytes);
