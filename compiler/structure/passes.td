// Functions, loops and branches.

include "compiler/pass_base.td"

def OutlineBlocks : ModulePass<"outline-blocks"> {
  let summary = "Makes one function of the equal blocks of a model";
  let description = [{
    The function gets all that a program does for one block: its forward pass, the gradients of its
    parameters and their update. Later passes then work on it once, however deep the model is.

    ```mlir
    %y = graph.dot %x, %w0 ...   // in blocks.0
    %z = graph.dot %y, %w1 ...   // in blocks.1
    // becomes
    %f = graph.func "Block" states [@blocks.0.w] { ... }
    %h0, %y = graph.call %f (%x) states [@blocks.0.w] ...
    %h1, %z = graph.call %f (%y) states [@blocks.1.w] ...
    ```

    Blocks stay flat where that gives a better plan: those that run side by side, share weights,
    take several large activations, or have logits, convolutions, branches or regions.
  }];
  let options = [
    Option<"leastCalls", "least-calls", "int64_t", "8", "Fewer equal blocks than this stay flat">
  ];
}

def InlineCalls : ModulePass<"inline-calls"> {
  let summary = "Replaces each call with the code of its stage";
  let description = [{
    The copies name the states and the modules of their own block. What is the same for all blocks is
    computed once. Afterwards there is no function.
  }];
}

def LowerConditionalWrites : ModulePass<"lower-conditional-writes"> {
  let summary = "Turns the predicate of each write into a select between the new and the old value";
  let description = [{
    If the value comes from a `graph.when` that otherwise keeps the state, the select goes inside it,
    so that a step in which nothing is due does not touch the state. Later passes see no predicates.

    ```mlir
    graph.write @w, %new if %ok
    // becomes
    %old = graph.read @w
    %kept = graph.map select(%ok, %new, %old)
    graph.write @w, %kept
    ```
  }];
}

def FormLoops : ModulePass<"form-loops"> {
  let summary = "Gathers what varies with the micro-batch into `graph.loop`s";
  let description = [{
    A sum that later micro-batches need, such as a count of labels, gets an earlier loop. What
    does not vary is repeated inside too, unless it is small, so that it is not kept all along.
  }];
}

def FormBranches : ModulePass<"form-branches"> {
  let summary = "Gathers what is needed only under a predicate into `graph.if`s";
  let description = [{
    Collectives stay outside if ranks may disagree about the predicate, and scalars alone are not
    worth a branch. Afterwards there is no `graph.when`.
  }];
}

def FissionScans : ModulePass<"fission-scans"> {
  let summary = "Moves out of each `graph.scan` what its recurrence does not need";
  let description = [{
    Invariant ops, and products of an invariant with what depends only on sliced inputs, go before
    the scan. Products and sums over dimension 0 that no later step needs go after it, with what
    follows from them. A carried sum of products, such as the gradient of a weight, becomes one
    product that contracts over time too:

    ```mlir
    %dw = graph.scan 8 (%zeros, %h, %dz) carried 1 sliced 2 ... {  // sum + dot(h[t], dz[t])
    // becomes
    %dw = graph.dot %dz, %h batch [] x [] contract [0, 1] x [0, 1]
    ```
  }];
}

def UnrollScans : ModulePass<"unroll-scans"> {
  let summary = "Unrolls each `graph.scan` whose recurrence mixes the rows of the batch";
  let description = [{
    Such a scan cannot be split by rows or masked as one op, but the ops of its steps can. Afterwards
    no scan holds a `graph.count`.
  }];
}

def PrepareScans : ModulePass<"prepare-scans"> {
  let summary = "Readies the body of each `graph.scan` for fusion";
  let description = [{
    Views, widenings and iotas of invariants enter the body, where kernels read through them. Each
    stacked result gets a value of its own, which a kernel can write straight to its place. A sliced
    input or a stacked result whose steps would not be aligned for the target is padded.
  }];
}

def HoistInvariants : ModulePass<"hoist-invariants"> {
  let summary = "Moves what is the same in every step of a `graph.scan` before it";
  let description = "After fusion, those are the kernels that pad or rearrange a weight.";
}
