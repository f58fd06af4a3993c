// The shape and the types of mma.sync for the operands' FORMAT. It takes two K slices.

#if FORMAT == F16
#define MMA_KIND "m16n8k16.row.col.f32.f16.f16.f32"
#elif FORMAT == BF16
#define MMA_KIND "m16n8k16.row.col.f32.bf16.bf16.f32"
#else
#define MMA_KIND "m16n8k8.row.col.f32.tf32.tf32.f32"
#endif
