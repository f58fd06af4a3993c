// The dot product of common/dot.h for a CPU's vector of words. x86's instructions are reached by the names of
// LLVM's intrinsics, on which the CPU runtimes are built.
//
// WORD_VALUES   4 bytes for VNNI, and otherwise 2 shorts

#include "vector.h"
#include "common/dot.h"

typedef JOIN(int, VECTOR) wordv;

#if DOT == DOT_PLAIN
INLINE wordv multiply_add(const wordv pixels, const wordv weights, const wordv sums) {
  return sums + (pixels << 16 >> 16) * (weights << 16 >> 16) + (pixels >> 16) * (weights >> 16);
}
#else
#if VECTOR == 16
#define VNNI_INTRINSIC "llvm.x86.avx512.vpdpbusd.512"
#define PMADDWD_INTRINSIC "llvm.x86.avx512.pmaddw.d.512"
#elif VECTOR == 8
#define VNNI_INTRINSIC "llvm.x86.avx512.vpdpbusd.256"
#define PMADDWD_INTRINSIC "llvm.x86.avx2.pmadd.wd"
#else
#define VNNI_INTRINSIC "llvm.x86.avx512.vpdpbusd.128"
#define PMADDWD_INTRINSIC "llvm.x86.sse2.pmadd.wd"
#endif

#if DOT == DOT_PMADDWD
typedef short Factors __attribute__((ext_vector_type(2 * VECTOR)));
wordv pmaddwd(Factors, Factors) __asm(PMADDWD_INTRINSIC);
#define ADD_PRODUCTS(sums, pixels, weights) ((sums) + pmaddwd(pixels, weights))
#else
#if __clang_major__ >= 22
typedef char Factors __attribute__((ext_vector_type(4 * VECTOR)));
#else
typedef wordv Factors;
#endif
wordv vpdpbusd(wordv, Factors, Factors) __asm(VNNI_INTRINSIC);
#define ADD_PRODUCTS vpdpbusd
#endif

INLINE wordv multiply_add(const wordv pixels, const wordv weights, const wordv sums) {
  return ADD_PRODUCTS(sums, __builtin_astype(pixels, Factors), __builtin_astype(weights, Factors));
}
#endif
