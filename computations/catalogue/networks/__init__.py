"""Brain networks and maps of people: independent components, connectivity states, clusters and t-SNE."""

COMPUTATIONS = {
    "kmeans": "kmeans:kmeans",
}
