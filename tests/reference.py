"""word2vec and LDA in plain float64 NumPy. They share no code with the kernels, only the algorithm's description."""

import numpy as np
from scipy.special import digamma, expit

MASK = 2**64 - 1


def splitmix(key, counter):
    z = (int(key) + int(counter) * 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK
    return z ^ (z >> 31)


def _windows(model, settings, batch):
    """Each group of centres, as (offset of the first, words of the document, indices of the centres, radius)."""
    for start, stop in zip(batch.indptr[:-1], batch.indptr[1:], strict=True):
        bits = {offset: splitmix(batch.window_key, batch.position + offset) for offset in range(start, stop)}
        kept = [offset for offset in bits if bits[offset] % 2**32 <= model.keep[batch.words[offset]]]
        for segment in range(start, stop, 256):
            members = [index for index, offset in enumerate(kept) if segment <= offset < segment + 256]
            size = 2 if settings.paired else 1
            for centres in (members[i : i + size] for i in range(0, len(members), size)):
                offset = kept[centres[0]]
                yield offset, batch.words[kept], centres, 1 + (bits[offset] >> 32) * settings.window // 2**32


def _targets(model, settings, batch, offset, centres, noise_set):
    """The target rows, and a centres x targets matrix of signs."""
    if settings.hierarchical:
        path = model.paths[model.path_starts[centres[0]] : model.path_starts[centres[0] + 1]]
        return path // 2, np.where(path % 2, -1.0, 1.0)[None]
    negatives = []
    for number in range(noise_set * settings.negative, (noise_set + 1) * settings.negative):
        bits = splitmix(splitmix(batch.noise_key, batch.position + offset), number)
        column = (bits >> 32) * len(model.noise) >> 32
        negatives.append(column if bits % 2**32 < model.noise[column, 0] else model.noise[column, 1])
    signs = np.hstack([np.eye(len(centres)), -1.0 * np.not_equal.outer(centres, negatives)])
    return np.array([*centres, *negatives]), signs


def _regress(sources, rows, outputs, targets, weights, rate):
    loss = 0.0
    for i in range(0, len(rows), 12):
        for j in range(0, len(targets), 8):
            some, weight, held = rows[i : i + 12], weights[i : i + 12, j : j + 8], outputs[targets[j : j + 8]]
            margins = np.sign(weight) * (sources[some] @ held.T)
            loss += (abs(weight) * np.logaddexp(0, -margins)).sum()
            for row, gradient in zip(some, rate * weight * expit(-margins), strict=True):
                np.add.at(outputs, targets[j : j + 8], np.outer(gradient, sources[row]))
                sources[row] += gradient @ held
    return loss


def word2vec(model, settings, batch):
    """Returns the input vectors, the output vectors, the loss and the number of examples."""
    inputs, outputs = (table[:, : settings.dim].astype(np.float64) for table in (model.inputs, model.outputs))
    loss = examples = 0
    for offset, words, centres, radius in _windows(model, settings, batch):
        rate = batch.first_rate + (batch.last_rate - batch.first_rate) * offset / len(batch.words)
        distances = abs(np.subtract.outer(np.arange(len(words)), centres))
        members = (distances > 0) & (distances <= radius)
        contexts, members = words[members.any(axis=1)], members[members.any(axis=1)].astype(float)
        if len(contexts) == 0:
            continue
        targets, signs = _targets(model, settings, batch, offset, words[centres], 0)
        if settings.cbow:
            shares = members / members.sum(axis=0)
            hidden = (shares if settings.mean else members).T @ inputs[contexts]
            before = hidden.copy()
            loss += _regress(hidden, np.arange(len(centres)), outputs, targets, signs, rate)
            np.add.at(inputs, contexts, (members if settings.mean else shares) @ (hidden - before))
        elif settings.paired or settings.hierarchical:
            loss += _regress(inputs, contexts, outputs, targets, members @ signs, rate)
        else:
            for number, context in enumerate(contexts):
                targets, signs = _targets(model, settings, batch, offset, words[centres], number)
                loss += _regress(inputs, [context], outputs, targets, signs, rate)
        examples += len(centres) if settings.cbow else members.sum()
    return inputs, outputs, loss, examples


def looked_ahead(counts, previous, eta):
    moved = counts * ((counts + 0.3 * eta) / (previous + 0.3 * eta)) ** 0.85
    return moved * (counts.sum(axis=1) / np.maximum(moved.sum(axis=1), 1e-30))[:, None]


def lda(word_topic, alpha, eta, settings, bags, start=None):
    """One pass, from a words x topics matrix of counts. Returns gamma, the statistics, and the two losses."""
    smoothed = word_topic.astype(np.float64) + eta
    means = smoothed / smoothed.sum(axis=0)
    table = np.exp(digamma(smoothed) - digamma(smoothed.sum(axis=0))) if settings.variational else means

    def shares_of(weights, words):
        shares = weights * table[words]
        return shares / shares.sum(axis=1, keepdims=True)

    def weights_of(gamma):
        return np.exp(digamma(gamma)) if settings.variational else gamma

    gammas, statistics, loss, held_loss = [], np.zeros_like(means), 0.0, 0.0
    for document, span in enumerate(map(slice, bags.indptr[:-1], bags.indptr[1:])):
        words, counts = bags.words[span], bags.counts[span].astype(np.float64)
        gamma, weights = alpha + counts.sum() / len(alpha), np.ones(len(alpha))
        if settings.warm and counts.sum():
            gamma, weights = start[document], weights_of(start[document])
        for _ in range(settings.iterations if counts.sum() else 0):
            gamma, previous = alpha + counts @ shares_of(weights, words), gamma
            weights = weights_of(gamma)
            if abs(gamma - previous).sum() / 2 < settings.tolerance * counts.sum():
                break
        shares = shares_of(weights, words)
        if not settings.variational:
            shares /= 1 + 2 * (shares / gamma + counts[:, None] * shares / smoothed[words])
            shares /= shares.sum(axis=1, keepdims=True)
        np.add.at(statistics, words, counts[:, None] * shares)
        surprise = -np.log(means[words] @ (gamma / gamma.sum()))
        loss += counts @ surprise
        held_loss += bags.held[span] @ surprise if len(bags.held) else 0
        gammas.append(gamma)
    return np.array(gammas), statistics, loss, held_loss


def evidence(gammas, alpha, variational, bags):
    """The sums from which alpha is learned: one for each topic, and their denominator."""
    sums = np.zeros(len(alpha) + 1)
    for gamma, counts in zip(gammas, np.split(bags.counts, bags.indptr[1:-1]), strict=True):
        if counts.sum() and variational:
            sums += [*(digamma(gamma) - digamma(gamma.sum())), 1]
        elif counts.sum():
            expected = np.maximum(gamma - alpha, 1e-12)
            present = 1 - np.exp(-expected)
            gains = present * (digamma(alpha + expected / present) - digamma(alpha))
            sums += [*gains, digamma(gamma.sum()) - digamma(alpha.sum())]
    return sums
