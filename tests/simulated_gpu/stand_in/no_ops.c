/* Calls that only have to succeed. They ignore their arguments, so no header is included. */
#define SUCCEEDS(name) int name(void) { return 0; }
/* The backend tests its handles against null, and never looks inside. */
#define GIVES_HANDLE(name) int name(void **handle) { *handle = &anything; return 0; }

static void *anything;

void **__cudaRegisterFatBinary(void) { return &anything; }
const char *cublasGetStatusString(void) { return "a simulated error"; }
int cudaStreamEndCapture(void *stream, void **graph) { *graph = &anything; return 0; }

GIVES_HANDLE(__cudaGetKernel) GIVES_HANDLE(cudaStreamCreateWithFlags)
GIVES_HANDLE(cudaEventCreateWithFlags) GIVES_HANDLE(cudaGraphInstantiate)
GIVES_HANDLE(cublasCreate_v2) GIVES_HANDLE(cublasLtCreate)

SUCCEEDS(__cudaRegisterFatBinaryEnd) SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(__cudaRegisterFunction) SUCCEEDS(__cudaRegisterVar) SUCCEEDS(__cudaInitModule)
SUCCEEDS(__cudaPushCallConfiguration) SUCCEEDS(__cudaPopCallConfiguration)
SUCCEEDS(cudaFuncSetAttribute) SUCCEEDS(cudaSetDeviceFlags) SUCCEEDS(cudaDeviceSynchronize)
SUCCEEDS(cudaDeviceEnablePeerAccess) SUCCEEDS(cudaStreamDestroy) SUCCEEDS(cudaStreamSynchronize)
SUCCEEDS(cudaStreamWaitEvent) SUCCEEDS(cudaStreamBeginCapture) SUCCEEDS(cudaEventDestroy)
SUCCEEDS(cudaEventRecord) SUCCEEDS(cudaEventSynchronize) SUCCEEDS(cudaGraphDestroy)
SUCCEEDS(cudaGraphExecDestroy) SUCCEEDS(cudaGraphExecUpdate) SUCCEEDS(cudaGraphLaunch)
SUCCEEDS(cudaGraphNodeGetType) SUCCEEDS(cudaGraphKernelNodeGetAttribute) SUCCEEDS(cudaHostRegister)
SUCCEEDS(cudaHostUnregister) SUCCEEDS(cudaMemset) SUCCEEDS(cudaMemsetAsync)
SUCCEEDS(cudaMemcpyPeerAsync) SUCCEEDS(cuMemRelease) SUCCEEDS(cuMemSetAccess)

SUCCEEDS(cublasDestroy_v2) SUCCEEDS(cublasSetMathMode) SUCCEEDS(cublasSetStream_v2)
SUCCEEDS(cublasSetWorkspace_v2) SUCCEEDS(cublasSgemm_v2) SUCCEEDS(cublasSgemmBatched)
SUCCEEDS(cublasSgemmStridedBatched) SUCCEEDS(cublasStrsmBatched) SUCCEEDS(cublasGemmEx)
SUCCEEDS(cublasGemmBatchedEx) SUCCEEDS(cublasGemmStridedBatchedEx) SUCCEEDS(cublasLtDestroy)
SUCCEEDS(cublasLtMatmul) SUCCEEDS(cublasLtMatmulAlgoGetHeuristic) SUCCEEDS(cublasLtMatmulDescCreate)
SUCCEEDS(cublasLtMatmulDescDestroy) SUCCEEDS(cublasLtMatmulDescSetAttribute)
SUCCEEDS(cublasLtMatmulPreferenceCreate) SUCCEEDS(cublasLtMatmulPreferenceDestroy)
SUCCEEDS(cublasLtMatrixLayoutCreate) SUCCEEDS(cublasLtMatrixLayoutDestroy)
SUCCEEDS(cublasLtMatrixLayoutSetAttribute)
