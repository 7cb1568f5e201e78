"""Brain networks and maps of people: independent components, connectivity states, clusters and t-SNE."""

COMPUTATIONS = {
    "kmeans": "kmeans:kmeans",
    "dfnc": "dfnc:dfnc",
    "group-ica": "group_ica:group_ica",
    "sbm": "sbm:sbm",
    "parallel-ica": "parallel_ica:parallel_ica",
    "tsne": "tsne:tsne",
}
