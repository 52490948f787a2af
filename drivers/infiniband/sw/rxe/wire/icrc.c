// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <compat/crc32.h>
#include <linux/string.h>

#include "wire/fold.h"
#include "wire/icrc.h"

/*
 * The headers have masked bytes, and do not lie before each packet of a batch. But a CRC
 * is linear: each byte adds a term to it, which depends only on how many bytes follow.
 * Looking those up, instead of building headers for the kernel's CRC, saves a small
 * operation 5% in `make bench`.
 */
typedef u32 terms_of_byte[256];

static terms_of_byte bth_terms[sizeof(struct rxe_bth)], udp_length_terms[2], v4_id_terms[2],
		     v4_length_terms[2], v6_length_terms[2];

#define LRH_SIZE	8
#define HEADERS_SIZE	(LRH_SIZE + sizeof(union rxe_envelope) + sizeof(struct rxe_bth))
/* How many bytes there are from the start of an envelope's field to the end of the BTH. */
#define DISTANCE(version, field)							\
	(sizeof(((union rxe_envelope *)0)->version) + sizeof(struct rxe_bth) -		\
	 offsetof(union rxe_envelope, version.field))

static void fill_terms(terms_of_byte *terms, size_t count, size_t distance)
{
	u8 bytes[HEADERS_SIZE] = {};

	for (size_t i = 0; i < count; i++) {
		for (int value = 0; value < 256; value++) {
			bytes[0] = value;
			terms[i][value] = rxe_crc32(0, bytes, distance - i);
		}
	}
}

void rxe_icrc_init(void)
{
	fill_terms(bth_terms, sizeof(struct rxe_bth), sizeof(struct rxe_bth));
	fill_terms(udp_length_terms, 2, DISTANCE(v4, udp.len));
	fill_terms(v4_id_terms, 2, DISTANCE(v4, ip.id));
	fill_terms(v4_length_terms, 2, DISTANCE(v4, ip.tot_len));
	fill_terms(v6_length_terms, 2, DISTANCE(v6, ip.payload_len));
}

static inline u32 term_of_word(terms_of_byte *terms, u16 word)
{
	return terms[0][word >> 8] ^ terms[1][word & 0xff];
}

static __always_inline u32 term_of_bytes(terms_of_byte *terms, const u8 *four)
{
	return terms[0][four[0]] ^ terms[1][four[1]] ^ terms[2][four[2]] ^ terms[3][four[3]];
}

/* The kernel's memcmp() is a call, and goes byte by byte. @size is 8 at most. */
static __always_inline bool same_word(const u8 *a, const u8 *b, size_t at, size_t size)
{
	u64 x = 0, y = 0;

	memcpy(&x, a + at, size);
	memcpy(&y, b + at, size);
	return x == y;
}

/* All that is not variant, an ID or a length: the addresses and ports lie together. */
static __always_inline bool is_same_flow(const union rxe_envelope *a, const union rxe_envelope *b)
{
	const u8 *x = (const u8 *)a, *y = (const u8 *)b;
	size_t v4 = offsetof(struct iphdr, saddr), v6 = offsetof(struct ipv6hdr, saddr);

	if (rxe_envelope_is_v4(a))
		return x[0] == y[0] && a->v4.ip.frag_off == b->v4.ip.frag_off &&
		       a->v4.ip.protocol == b->v4.ip.protocol && same_word(x, y, v4, 8) &&
		       same_word(x, y, v4 + 8, 4);
	return a->v6.ip.version == b->v6.ip.version && a->v6.ip.nexthdr == b->v6.ip.nexthdr &&
	       same_word(x, y, v6, 8) && same_word(x, y, v6 + 8, 8) && same_word(x, y, v6 + 16, 8) &&
	       same_word(x, y, v6 + 24, 8) && same_word(x, y, v6 + 32, 4);
}

static noinline __cold void begin_flow(struct rxe_icrc *icrc, const union rxe_envelope *env)
{
	union rxe_envelope *flow = &icrc->flow;
	u32 size = rxe_envelope_size(env);
	u8 headers[HEADERS_SIZE] = {};
	struct udphdr *udp;

	memcpy(flow, env, size);
	if (rxe_envelope_is_v4(flow)) {
		flow->v4.ip.tos = 0xff;
		flow->v4.ip.tot_len = 0;
		flow->v4.ip.id = 0;
		flow->v4.ip.ttl = 0xff;
		flow->v4.ip.check = (__force __sum16)0xffff;
		udp = &flow->v4.udp;
	} else {
		flow->v6.ip.priority = 0xf;
		memset(flow->v6.ip.flow_lbl, 0xff, sizeof(flow->v6.ip.flow_lbl));
		flow->v6.ip.payload_len = 0;
		flow->v6.ip.hop_limit = 0xff;
		udp = &flow->v6.udp;
	}
	udp->len = 0;
	udp->check = (__force __sum16)0xffff;

	/* Ones stand for InfiniBand's LRH, and for the BTH's congestion marks. */
	memset(headers, 0xff, LRH_SIZE);
	memcpy(headers + LRH_SIZE, flow, size);
	headers[LRH_SIZE + size + offsetof(struct rxe_bth, qpn)] = 0xff;
	icrc->base = rxe_crc32(~0u, headers, LRH_SIZE + size + sizeof(struct rxe_bth));
	memset(icrc->seeds, 0, sizeof(icrc->seeds));
}

void rxe_icrc_follow(struct rxe_icrc *icrc, const union rxe_envelope *env)
{
	if (!is_same_flow(env, &icrc->flow))
		begin_flow(icrc, env);
}

static noinline u32 make_seed(const struct rxe_icrc *icrc, const u8 *bytes, u32 size)
{
	u16 length = sizeof(struct udphdr) + size;
	u32 seed = icrc->base ^ term_of_word(udp_length_terms, length);

	if (rxe_envelope_is_v4(&icrc->flow))
		seed ^= term_of_word(v4_length_terms, sizeof(struct iphdr) + length);
	else
		seed ^= term_of_word(v6_length_terms, length);
	return seed ^ term_of_bytes(bth_terms, bytes) ^ bth_terms[5][bytes[5]] ^
	       bth_terms[6][bytes[6]] ^ bth_terms[7][bytes[7]];
}

static __always_inline u32 seed_of(struct rxe_icrc *icrc, const u8 *bytes, u32 size)
{
	struct rxe_seed *seed = &icrc->seeds[bytes[0] % RXE_SEEDS];
	u64 start;

	memcpy(&start, bytes, sizeof(start));
	if (seed->start != start || seed->size != size)
		*seed = (struct rxe_seed){ start, size, make_seed(icrc, bytes, size) };
	return seed->value;
}

u32 rxe_icrc_seed(struct rxe_icrc *icrc, const struct rxe_bth *bth, u32 size)
{
	return seed_of(icrc, (const u8 *)bth, size);
}

/* Adds what differs between the packets of a train. */
static __always_inline u32 add_numbers(u32 seed, u16 id, const u8 *packet)
{
	return seed ^ term_of_word(v4_id_terms, id) ^ term_of_bytes(&bth_terms[8], packet + 8);
}

/* The seed covers the BTH. This is the size of what the CRC has to read behind it. */
static inline u32 body_size(u32 size)
{
	return size - sizeof(struct rxe_bth) - RXE_ICRC_SIZE;
}

/* A shorter body is not worth an FPU section. */
#define MIN_FOLDED 64

static __always_inline u32 fold(u32 crc, const u8 *data, u32 size)
{
	u32 blocks = size & -RXE_FOLD_BLOCK, head = size - blocks, odd = size % RXE_FOLD_LANE;

	if (head) {
		if (odd)
			crc = rxe_crc32(crc, data, odd);
		if (head != odd)
			crc = rxe_fold_lanes(crc, data + odd, head - odd);
	}
	return blocks ? rxe_fold_blocks(crc, data + head, blocks) : crc;
}

bool rxe_icrc_begin(u32 size)
{
	return body_size(size) >= MIN_FOLDED && rxe_fold_begin();
}

void rxe_icrc_end(bool folding)
{
	if (folding)
		rxe_fold_end();
}

__le32 rxe_icrc_next(bool folding, u32 seed, u16 id, const u8 *packet, u32 size)
{
	const u8 *body = packet + sizeof(struct rxe_bth);

	seed = add_numbers(seed, id, packet);
	return cpu_to_le32(~(folding ? fold(seed, body, body_size(size)) :
				       rxe_crc32(seed, body, body_size(size))));
}

/*
 * A body up to this size is summed with our tables. It is not worth a call; nor an FPU section of
 * its own, which saves and restores the user's registers.
 */
#ifdef RXE_CAN_FOLD
#define MAX_SHORT 84
#else
#define MAX_SHORT 24
#endif

/*
 * bth_terms[i] is for a byte that 11 - i others follow, in any data. So a step takes up to 12 bytes,
 * and @first is 12 less its size.
 */
static __always_inline u32 add_step(u32 crc, const u8 *data, int first)
{
	__le32 word;

	memcpy(&word, data, sizeof(word));
	crc ^= le32_to_cpu(word);
	crc = bth_terms[first][crc & 0xff] ^ bth_terms[first + 1][crc >> 8 & 0xff] ^
	      bth_terms[first + 2][crc >> 16 & 0xff] ^ bth_terms[first + 3][crc >> 24];
	if (first <= 4)
		crc ^= term_of_bytes(&bth_terms[first + 4], data + 4);
	if (first == 0)
		crc ^= term_of_bytes(&bth_terms[8], data + 8);
	return crc;
}

static __always_inline u32 add_words(u32 crc, const u8 *data, u32 size)
{
	for (; size >= 12; size -= 12, data += 12)
		crc = add_step(crc, data, 0);
	if (size == 8)
		return add_step(crc, data, 4);
	return size ? add_step(crc, data, 8) : crc;
}

static noinline __le32 icrc_of_long(u32 seed, u16 id, const u8 *packet, u32 size)
{
	bool folding = rxe_icrc_begin(size);
	__le32 icrc = rxe_icrc_next(folding, seed, id, packet, size);

	rxe_icrc_end(folding);
	return icrc;
}

__le32 rxe_icrc_of(struct rxe_icrc *icrc, u16 id, const u8 *packet, u32 size)
{
	u32 seed = seed_of(icrc, packet, size);

	if (body_size(size) > MAX_SHORT || size % 4)
		return icrc_of_long(seed, id, packet, size);
	return cpu_to_le32(~add_words(add_numbers(seed, id, packet),
				      packet + sizeof(struct rxe_bth), body_size(size)));
}

__le32 rxe_icrc_of_stock_flush(__le32 icrc, const u8 *packet, u32 size)
{
	return cpu_to_le32(~rxe_crc32(~le32_to_cpu(icrc), packet, size - RXE_ICRC_SIZE));
}
